"""A script that prints which files g++ and its programs need, or null if it is not installed.

It runs unconfined, and sees no program. It also precompiles bits/stdc++.h into the folder that it is
given, which the Dockerfile does ahead of time.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CPP_FLAGS = ("-std=c++17", "-O2", "-march=native", "-DONLINE_JUDGE", "-pthread")
_PASSES = ("cc1", "cc1plus", "as", "collect2", "ld")
_HEADER = "bits/stdc++.h"
_SAMPLE = "#include <cmath>\n#include <cstdio>\nint main(int n, char**) { if (n > 9) throw std::pow(n, .3); }"
_PATH = re.compile(r"/[^\s()]+")


def output(*argv: str, stdin: str = "") -> str:
    done = subprocess.run(argv, input=stdin, text=True, capture_output=True, check=True)
    return done.stdout + done.stderr


def libraries(binary: str) -> list[str]:
    # ldd fails on a static binary, which needs none.
    return _PATH.findall(subprocess.run(["ldd", binary], text=True, capture_output=True).stdout)


def find_compiler() -> str | None:
    found = filter(None, (shutil.which("g++", path=folder) for folder in os.get_exec_path()))
    # A compiler cache poses as g++, and needs a folder that the sandbox would refuse it.
    return next((path for path in found if "ccache" not in Path(path).resolve().name), None)


def precompile(compiler: str, cache: Path, configuration: str) -> list[str]:
    """Return the folder with the header, or none if it cannot be made. Programs then compile more slowly."""
    folder = cache / f"headers-{hashlib.sha256(configuration.encode()).hexdigest()[:16]}"
    if not (folder / f"{_HEADER}.gch").exists():
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            (folder / _HEADER).parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as draft:
                # g++ falls back on this where the precompiled one does not apply.
                header = Path(draft, "header")
                header.write_text(f"#pragma GCC system_header\n#include_next <{_HEADER}>\n")
                header.replace(folder / _HEADER)
                output(compiler, *CPP_FLAGS, "-xc++-header", str(folder / _HEADER), "-o", str(header))
                header.replace(folder / f"{_HEADER}.gch")
    return [str(folder)] if (folder / f"{_HEADER}.gch").exists() else []


def survey(compiler: str, cache: Path) -> dict[str, object]:
    configuration = output(compiler, *CPP_FLAGS, "-xc++", "-E", "-v", "-")
    includes = configuration.partition("#include <...>")[2].partition("End of search list")[0]
    names = (output(compiler, f"-print-prog-name={name}").strip() for name in _PASSES)
    passes = [compiler, *filter(None, map(shutil.which, names))]
    with tempfile.TemporaryDirectory() as folder:
        sample = f"{folder}/sample"
        link = ("-Wl,--trace,--no-as-needed", "-o", sample)
        linked = output(compiler, *CPP_FLAGS, "-xc++", "-", *link, stdin=_SAMPLE)
        runtime = ["/etc/ld.so.cache", *libraries(sample)]
    files = [
        *passes,
        *(library for binary in passes for library in libraries(binary)),
        *_PATH.findall(includes + linked),
        # Its own libraries, specs and linker plug-in.
        *{str(Path(path).parent) for path in passes if Path(path).name == "cc1plus"},
        str(Path(output(compiler, "-print-libgcc-file-name").strip()).parent),
        *runtime,
    ]
    return {
        "executable": compiler,
        "version": output(compiler, "-dumpfullversion", "-dumpversion").strip(),
        "headers": precompile(compiler, cache, configuration),
        "compiler_files": sorted({str(Path(file).resolve()) for file in files if Path(file).exists()}),
        "runtime_files": runtime,
    }


def main() -> None:
    compiler = find_compiler()
    try:
        print(json.dumps(compiler and survey(compiler, Path(sys.argv[1]))))
    except subprocess.CalledProcessError as error:
        print(json.dumps({"executable": compiler, "error": error.stderr.strip()[-500:]}))


if __name__ == "__main__":
    main()
