.PHONY: bench bench-gate

BENCH := MLFLOW_DISABLE_TELEMETRY=true TQDM_DISABLE=1 $(RUN) python -m

# Each goes on after another has missed its target.
bench: install llamacpp .venv-inspect/.ready
	$(RUN) python -m compileall -q qagent_mlflow
	missed=0; \
	$(BENCH) benchmarks.overhead --inspect .venv-inspect/bin/python || missed=1; \
	for name in occupancy concurrency gateway llamacpp in_process small_sweep interfaces scale comparison large_runs large_traffic; do $(BENCH) benchmarks.$$name || missed=1; done; \
	exit $$missed

bench-gate: install
	missed=0; \
	for name in gate_levels guard_levels replay_levels sequential_levels search_levels; do $(BENCH) benchmarks.$$name || missed=1; done; \
	exit $$missed

.venv-inspect/.ready:
	"$(BIN)/python" -m venv --clear .venv-inspect
	.venv-inspect/bin/pip install --quiet inspect-ai==0.3.298 openai
	touch $@
