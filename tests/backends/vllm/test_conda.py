import tomllib

import yaml
from mlflow.utils.environment import _PythonEnv
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from qagent_mlflow.backends.vllm.program import CHECKED_RELEASE
from qagent_mlflow.io.paths import project_dir

CONDA = project_dir() / "conda.yaml"
PROJECT = tomllib.loads((project_dir() / "pyproject.toml").read_text())["project"]


def listed():
    lines = yaml.safe_load(CONDA.read_text())["dependencies"][-1]["pip"]
    return {canonicalize_name(requirement.name): requirement for requirement in map(Requirement, lines)}


def test_it_covers_the_package_and_its_run_time_extras():
    extras = [
        line for name, lines in PROJECT["optional-dependencies"].items() if name != "dev" for line in lines
    ]
    have = listed()
    for need in map(Requirement, PROJECT["dependencies"] + extras):
        if need.name == PROJECT["name"]:
            continue
        found = have.get(canonicalize_name(need.name))
        assert found, f"add {need} to conda.yaml"
        pins = [clause.version for clause in found.specifier if clause.operator == "=="]
        assert pins[0] in need.specifier if pins else found.specifier == need.specifier, f"{found} vs {need}"
        assert (found.extras, found.marker) == (need.extras, need.marker)


def test_uv_and_virtualenv_get_all_of_it():
    environment = _PythonEnv.from_conda_yaml(CONDA)
    assert environment.python in Requirement(f"python{PROJECT['requires-python']}").specifier
    assert environment.build_dependencies == ["pip"]
    assert len(environment.dependencies) == len(listed())


def test_it_pins_the_vllm_whose_flags_we_use():
    assert str(listed()["vllm"].specifier).startswith(f"=={CHECKED_RELEASE}.")
