# vLLM's own wheel without its GPU libraries: enough for its argument parser, chat templates and
# tool parsers, which tests/backends/vllm/front_end checks us against. It cannot run a model.
PYTHON ?= python3
VLLM_VERSION := $(shell sed -n 's/.*vllm==\([0-9.]*\).*/\1/p' conda.yaml)

.venv-vllm/.ready: .venv-vllm/.vllm-$(VLLM_VERSION) tests/backends/vllm/front_end/requirements.py
	.venv-vllm/bin/python tests/backends/vllm/front_end/requirements.py > .venv-vllm/requirements.txt
	.venv-vllm/bin/pip install --quiet --no-compile --no-warn-conflicts torch==2.13.0 -r .venv-vllm/requirements.txt
	touch $@

.venv-vllm/.vllm-$(VLLM_VERSION):
	$(PYTHON) -m venv --clear .venv-vllm
	.venv-vllm/bin/pip install --quiet --no-compile --no-deps vllm==$(VLLM_VERSION)
	touch $@
