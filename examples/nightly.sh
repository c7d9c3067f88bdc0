#!/bin/sh
# Evaluates one new candidate, gates it against the stored reference, and promotes it on PASS.
#
#   sh nightly.sh agent --config agent.yaml --precision awq4=ORG/MODEL-AWQ
#
# The first argument is the registered model, and the others go to `qagent evaluate`. Use the config of the sweep
# that made @reference, so that both play the same tasks. MLFLOW_TRACKING_URI must name that sweep's store.
# The gate uses the policy that the config or --policy names, or else the one that @reference stored.
# The exit code is the gate's: 0 for PASS, 1 for FAIL and 3 for INCONCLUSIVE.
set -eu
model=$1
shift

qagent evaluate "$@" --register "$model" --json > evaluation.json
version=$(python -c 'import json; print(json.load(open("evaluation.json"))["version"])')
policy=$(python -c 'import json; print(json.load(open("evaluation.json"))["policy"] or "")')

verdict=0
qagent gate "models:/$model@reference" "$version" --promote champion ${policy:+--policy "$policy"} \
    --junit gate.xml --html report.html || verdict=$?
qagent history "$model" --chart history.png
exit $verdict
