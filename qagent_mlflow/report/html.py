"""The report: one HTML file that needs no network, and in which model output is only ever text."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from qagent_mlflow._version import __version__
from qagent_mlflow.analysis.compare.comparison import Comparison
from qagent_mlflow.analysis.compare.contrast import Contrast
from qagent_mlflow.analysis.compare.wording import p_value
from qagent_mlflow.analysis.stack import stack_sentence
from qagent_mlflow.report import findings, table
from qagent_mlflow.report.charts import comparison_panels, svg
from qagent_mlflow.report.palette import looks
from qagent_mlflow.report.transcripts import Topic, pack


def html_report(comparison: Comparison, *, release: object = None, to_share: bool = False) -> str:
    """With `to_share`, the report has none of the private episodes' text."""
    cards = findings.cards(comparison)
    topics: list[Topic] = [
        (card.contrast, each.measure) for card in cards for each in card.statements if each.measure
    ]
    topics += [
        (contrast, each.measure)
        for contrast in comparison.contrasts
        for each in (*findings.shown_differences(contrast), *contrast.kind_differences)
        if each.significant or not each.measure.startswith("kind/") or each.measure.endswith("/success")
    ]
    numbers = {topic: number for number, topic in enumerate(dict.fromkeys(topics))}
    evidence = pack(list(numbers), to_share=to_share)
    for (contrast, measure), topic in zip(numbers, evidence["topics"], strict=True):
        topic |= {"title": f"{measure} on {contrast.suite}", "names": [contrast.baseline, contrast.candidate]}

    def topic_of(contrast: Contrast, measure: str | None) -> dict[str, int] | None:
        number = numbers.get((contrast, measure or ""))
        if number is None or not evidence["topics"][number]["examples"]:
            return None
        return {"number": number, "total": evidence["topics"][number]["total"]}

    script = (files(__package__) / "templates" / "report.js").read_text(encoding="utf-8")
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return environment.get_template("report.html").render(
        comparison=comparison,
        cards=cards,
        charts={
            suite: [(each.title, _base64(svg(each))) for each in comparison_panels(comparison, suite)]
            for suite in comparison.summaries
        },
        metrics=lambda suite: table.grids(
            [{name: {suite: each} for name, each in comparison.summaries[suite].items()}]
        )[0],
        looks=looks(comparison.runs),
        findings=findings,
        p_value=p_value,
        stack_sentence=stack_sentence,
        topic_of=topic_of,
        evidence=evidence,
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        version=__version__,
    )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
