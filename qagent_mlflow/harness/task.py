"""A suite as an lm-eval task. Its requests are whole episodes, of a request type of our own."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import datasets
from lm_eval.api.metrics import mean
from lm_eval.api.task import ConfigurableTask

from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.agent.protocols import Task
from qagent_mlflow.agent.sampling import SAMPLED_TEMPERATURE
from qagent_mlflow.agent.setup import chosen_tasks
from qagent_mlflow.analysis.measures.lookup import more_is_better, names_in
from qagent_mlflow.analysis.measures.measure import Digest
from qagent_mlflow.analysis.summary import summarize_episodes
from qagent_mlflow.config.loading import validated
from qagent_mlflow.config.options import DEFAULT_SEED, AgentOptions
from qagent_mlflow.envs.catalog import build_suite
from qagent_mlflow.episode import Episode, parse_record
from qagent_mlflow.errors import InputError
from qagent_mlflow.harness.adapter import IN_JOURNAL, REQUEST_TYPE, EpisodeRequest

_GENERATION_KWARGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "max_gen_toks": "max_tokens",
    "max_tokens": "max_tokens",
    "max_new_tokens": "max_tokens",
}
# The measures in lm-eval's table, and whether more is better. `qagent summarize` gives the rest.
_METRICS = {name: more_is_better(name) for name in names_in(Digest.LM_EVAL)}


class StockOptions(AgentOptions):
    """What `--metadata '{"qagent": {...}}'` may hold."""

    output: Path | None = None


class AgentTask(ConfigurableTask):  # type: ignore[misc]
    def __init__(self, config: Mapping[str, Any], limit: int | None = None) -> None:
        """`limit` applies to this task alone, whereas lm-eval's own limit applies to all tasks."""
        self._limit = limit
        self._seed = DEFAULT_SEED
        self._tasks: dict[str, Task] = {}
        metadata = config.get("metadata", {})
        self._chosen = metadata.get("qagent", {})
        if not isinstance(self._chosen, dict):
            raise InputError("""In --metadata, "qagent" must be an object, such as {"trials": 3}.""")
        self._suite = build_suite(
            config["suite"], validated(StockOptions, self._chosen, "lm-eval's --metadata")
        )
        ours = {"class", "suite", "summary"}
        fixed = {
            "output_type": "generate_until",
            "test_split": "test",
            "num_fewshot": 0,
            "metric_list": [],
            "generation_kwargs": {"until": []},
            # lm-eval copies --model_args in here, keys included, and prints it with the results.
            "metadata": {key: metadata[key] for key in ("version", "qagent") if key in metadata},
        }
        super().__init__(config={key: value for key, value in config.items() if key not in ours} | fixed)

    def download(self, *args: Any, **kwargs: Any) -> None:
        """Give lm-eval placeholders to count.

        Real tasks can be gigabytes, so they wait for the seed and the limit.
        """
        self._set_docs([Task("", "", {})] * self._suite.default_tasks)

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        """Take the seed. This is the only way in which lm-eval's `--seed` reaches a task."""
        self._seed = DEFAULT_SEED if seed is None else seed

    def build_all_requests(
        self,
        *,
        limit: int | None = None,
        samples: list[int] | None = None,
        world_size: int = 1,
        system_instruction: str | None = None,
        **ignored: Any,
    ) -> None:
        """Build one request per episode.

        lm-eval's request cache is ignored, as it would restore old settings.
        """
        if world_size > 1:
            raise InputError("qagent tasks run in one process. Start lm_eval without a multi-GPU launcher.")
        if system_instruction:
            raise InputError("qagent tasks bring their own system prompt. Leave out --system_instruction.")
        options = self._options()
        # Fails here, before any episode, where programs cannot be confined.
        self._suite.describe()
        tasks = chosen_tasks(self._suite, options, max(samples) + 1 if samples else limit or self._limit)
        self._tasks = {task.id: task for task in tasks}
        self._set_docs(tasks)
        self._instances = [
            self._request(doc, doc_id, trial, options)
            for doc_id, doc in self.doc_iterator(limit=limit, samples=samples)
            for trial in range(options.trials)
        ]

    def doc_to_text(self, doc: Mapping[str, str], *args: Any) -> str:
        return doc["prompt"]

    def doc_to_target(self, doc: Mapping[str, str], *args: Any) -> str:
        return ""

    def process_results(self, doc: Mapping[str, str], results: list[str]) -> dict[str, float]:
        if IN_JOURNAL in results:
            return {}
        [summary] = summarize_episodes(parse_record(Episode, text, "An episode") for text in results).values()
        values = {name: value for name, value in summary.measures.items() if name in _METRICS}
        return values | {"unscored": summary.unscored}

    def aggregation(self) -> dict[str, Callable[[list[float]], float]]:
        return dict.fromkeys(_METRICS, mean) | {"unscored": sum}

    def higher_is_better(self) -> dict[str, bool]:
        return _METRICS | {"unscored": False}

    def _set_docs(self, tasks: list[Task]) -> None:
        docs = [{"task_id": task.id, "task_hash": task.hash, "prompt": task.prompt} for task in tasks]
        self.dataset = {"test": datasets.Dataset.from_list(docs)}

    def _options(self) -> StockOptions:
        given = {"seed": self._seed} | self._chosen
        generation = {key: value for key, value in self.config.generation_kwargs.items() if key != "until"}
        sample = generation.pop("do_sample", None)
        if unknown := generation.keys() - _GENERATION_KWARGS.keys():
            raise InputError(
                f"qagent tasks do not take {', '.join(sorted(unknown))} in --gen_kwargs. "
                f"They take do_sample, {', '.join(_GENERATION_KWARGS)}."
            )
        given |= {_GENERATION_KWARGS[key]: value for key, value in generation.items()}
        if sample is not None:
            given["temperature"] = given.get("temperature", SAMPLED_TEMPERATURE) if sample else 0
        return validated(StockOptions, given, "lm-eval's --metadata and --gen_kwargs")

    def _request(
        self, doc: Mapping[str, str], doc_id: int, trial: int, options: StockOptions
    ) -> EpisodeRequest:
        return EpisodeRequest(
            request_type=REQUEST_TYPE,
            doc=doc,
            arguments=(doc["prompt"], {"trial": trial, "seed": options.seed}),
            idx=trial,
            metadata=(self.config.task, doc_id, 1),
            job=EpisodeJob(self.config.task, self._suite, self._tasks[doc["task_id"]], trial),
            options=options,
            output=options.output,
        )
