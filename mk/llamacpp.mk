# llama.cpp and Ollama from conda-forge, each in a folder of its own. The tests look for them there.
CONDA ?= $(firstword $(shell command -v micromamba mamba conda))
CREATE = $(or $(CONDA),$(error Install micromamba, mamba or conda, or put your own build on PATH)) \
	create --yes --quiet --override-channels --channel conda-forge --prefix "$(CURDIR)/$(@D)"

.PHONY: llamacpp

llamacpp: .venv-llamacpp/.ready

.venv-llamacpp/.ready:
	$(CREATE) 'llama.cpp=9222'
	touch $@

.venv-ollama/.ready:
	$(CREATE) 'ollama=0.24.*=cpu*'
	touch $@
