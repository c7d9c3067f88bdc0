import math
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from qagent_mlflow.episode import Verdict
from qagent_mlflow.errors import InputError
from qagent_mlflow.judge import problem as problems
from qagent_mlflow.judge.blob import BytesBlob, FileBlob
from qagent_mlflow.judge.judge import Judge
from qagent_mlflow.judge.problem import Problem
from qagent_mlflow.judge.results import Execution
from qagent_mlflow.judge.sandbox import Limits
from tests.judge.texts import judged

SILENT = [("", "")]
GREEDY = {
    "loop": ("while True: pass", Verdict.TLE),
    "loop that ignores signals": (
        "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\nwhile True: pass",
        Verdict.TLE,
    ),
    "growing list": ("a = []\nwhile True: a.append(b'x' * 10**6 + bytes(len(a)))", Verdict.MLE),
    "brief peak": ("len(b'x' * 70 * 2**20)", Verdict.MLE),
    "one huge allocation": ("[0] * 10**12", Verdict.MLE),
    "huge allocation in a thread": (
        "import threading; threading.Thread(target=lambda: [0] * 10**12).start()",
        Verdict.MLE,
    ),
    "many threads": (
        "import _thread, time; _thread.stack_size(2**16)\n"
        "for _ in range(300): _thread.start_new_thread(time.sleep, (5,))\ntime.sleep(5)",
        Verdict.MLE,
    ),
    "flood": ("while True: print('x' * 999)", Verdict.OLE),
    "flood that ignores errors": (
        "import os\nwhile True:\n try: os.write(1, b'x' * 999)\n except OSError: pass",
        Verdict.OLE,
    ),
    "flood of errors": ("import os\nwhile True: os.write(2, b'x' * 999)", Verdict.OLE),
    "one large file": ("open('a', 'w').write('x' * 10**6)", Verdict.OLE),
    "large files together": ("for name in 'abc': open(name, 'w').write('x' * 30_000)", Verdict.OLE),
    "many files": ("for name in range(300): open(str(name), 'w')", Verdict.OLE),
}


@pytest.mark.parametrize(("program", "verdict"), GREEDY.values(), ids=GREEDY)
def test_greedy_programs(tight_judge, temp_folder, program, verdict):
    assert judged(tight_judge, program, SILENT).verdict == verdict
    assert not list(temp_folder.iterdir())


def test_output_limit_is_exact(tight_judge):
    size = tight_judge.limits.output_bytes
    assert tight_judge.execute(f"print('x' * {size - 1})", "").failure is None
    assert tight_judge.execute(f"print('x' * {size})", "").failure == Verdict.OLE


def test_a_problem_may_raise_the_output_limit(tight_judge):
    size = 2 * tight_judge.limits.output_bytes
    problem = Problem("long", "", (problems.Case.from_text("1", "", "x" * size),))
    program = f"print('x' * {size})"
    assert tight_judge.judge_problem(program, problem).verdict == Verdict.OLE
    raised = replace(problem, output_bytes=2 * size)
    assert tight_judge.judge_problem(program, raised).verdict == Verdict.AC


def test_stopped_program_shows_only_its_first_output(tight_judge):
    assert tight_judge.execute("while True: print('x' * 1023)", "") == Execution(
        Verdict.OLE, "x" * 1023 + "\n", ""
    )


def test_sleep_is_not_cpu_time(tight_judge):
    assert judged(tight_judge, "import time; time.sleep(0.6)", SILENT).verdict == Verdict.AC


@pytest.mark.parametrize(
    "program", ["import time; time.sleep(60)", "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)"]
)
def test_wall_time(sandbox, program):
    assert judged(Judge(Limits(wall_seconds=0.2), sandbox), program, SILENT).verdict == Verdict.TLE


def test_waiting_for_a_core_is_not_wall_time(sandbox):
    if sandbox.host.kind != "native":
        pytest.skip("A container does not inherit this process's cores.")
    core = min(os.sched_getaffinity(0))

    def on_the_shared_core(_):
        os.sched_setaffinity(0, {core})
        judge = Judge(Limits(wall_seconds=0.8))
        ready.wait()
        return judged(judge, "import time\nwhile time.process_time() < 0.2: pass", SILENT).verdict

    ready = threading.Barrier(6)
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(on_the_shared_core, range(6))) == {Verdict.AC}


def test_problems_own_limits_replace_the_judges(tight_judge):
    program = "import time\nballast = b'x' * 2**27\nwhile time.process_time() < 0.5: pass"
    problem = Problem("large", "", (problems.Case.from_text("1", "", ""),), time_limit=20, memory_bytes=2**28)
    assert tight_judge.judge_problem(program, problem).verdict == Verdict.AC
    assert tight_judge.execute(program, "", problem).failure is None
    assert tight_judge.judge_problem(program, replace(problem, time_limit=None)).verdict == Verdict.TLE
    assert tight_judge.judge_problem(program, replace(problem, memory_bytes=None)).verdict == Verdict.MLE


def test_large_input_is_not_held_in_memory(judge, tmp_path):
    size = 70 * 10**6
    with (tmp_path / "input").open("wb") as file:
        file.truncate(size)
    case = problems.Case("1", FileBlob(tmp_path / "input", size), BytesBlob(b"%d" % size))
    tracemalloc.start()
    try:
        judgement = judge.judge_problem("print(len(open(0, 'rb').read()))", Problem("large", "", (case,)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert judgement.verdict == Verdict.AC
    assert peak < size / 10


def test_callers_memory_is_not_the_programs(tight_judge):
    ballast = b"x" * 2 * tight_judge.limits.memory_bytes
    (case,) = judged(tight_judge, "", SILENT).cases
    assert case.verdict == Verdict.AC
    assert 0 < case.memory_bytes < len(ballast) / 4


@pytest.mark.parametrize("value", [0, -1, math.inf, math.nan])
def test_senseless_limit(value):
    with pytest.raises(InputError, match="cpu_seconds"):
        Limits(cpu_seconds=value)
