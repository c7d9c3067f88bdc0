"""The report and MLflow's own pages, in Chromium. The models are scripted."""

import json
import re
import shutil

import pytest
from mlflow import MlflowClient
from playwright.sync_api import expect, sync_playwright

from qagent_mlflow import compare
from qagent_mlflow.report import transcripts
from qagent_mlflow.report.html import html_report
from tests.support.commands import run
from tests.support.episodes import TOOLS
from tests.support.mlflow_server import MlflowServer
from tests.support.server import ScriptedServer, says, shop_clerk, turn_of
from tests.support.simulation import Agent, runs

MARKUP = "</script><img id=injected src=x onerror=alert(1)><b>bold</b>"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    clerk = shop_clerk(mistakes=1)
    with (
        MlflowServer(folder / "server") as store,
        ScriptedServer(shop_clerk()) as sound,
        ScriptedServer(lambda body: clerk(body) if turn_of(body) else says(MARKUP, (MARKUP, {}))) as damaged,
    ):
        flags = ["--precisions", f"bf16={sound.url},gptq4={damaged.url}", "--tasks", TOOLS, "--limit", 12]
        shown = run(
            "qagent",
            "sweep",
            *flags,
            "--traces",
            3,
            "--output",
            "out",
            "--json",
            cwd=folder,
            **store.variables,
        )
        yield (
            folder,
            store,
            {title.split()[0]: url for title, url in json.loads(shown.stdout)["links"].items()},
        )


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[only_loopback])
        opened = browser.new_page(viewport={"width": 1500, "height": 950})
        opened.set_default_timeout(60_000)
        yield opened
        browser.close()


def follow_the_finding(report):
    expect(report.locator(".finding h2").first).to_have_text("Score flat, but errors amplified")
    report.locator(".finding li", has_text="unknown_tool errors went from 0 to 12").get_by_role(
        "button"
    ).click()
    differing = report.locator(".differs")
    expect(differing).to_contain_text("find_order")
    expect(differing.locator(".failed")).to_contain_text("Failed call: unknown_tool")
    expect(differing).to_contain_text(MARKUP)
    assert report.locator("#injected, #turns b").count() == 0


def test_the_file_works_offline_and_leads_from_a_finding_to_its_episodes(swept, page):
    requests, problems = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.goto((swept[0] / "out/report.html").as_uri())
    follow_the_finding(page)
    first = page.locator("#turns").inner_text()
    page.get_by_role("button", name="Next", exact=True).click()
    expect(page.locator("#turns")).not_to_have_text(first, use_inner_text=True)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert ([url for url in requests[1:] if not url.startswith(("data:", "blob:"))], problems) == ([], [])


def test_the_printed_links_open_the_report_the_curves_and_the_paired_traces(swept, page):
    links = swept[2]
    page.goto(links["Report"])
    follow_the_finding(page.frame_locator("iframe").first)
    page.goto(links["Curves"])
    # MLflow draws each curve twice: as it is, and smoothed.
    expect(page.locator(".scatterlayer .trace")).to_have_count(4)
    expect(page.get_by_role("radio", name="Step")).to_be_checked()
    page.goto(links["Traces"])
    expect(page.get_by_text("reward").first).to_be_visible()
    assert page.locator("#injected").count() == 0
    page.goto(links["Differing"])
    expect(page.get_by_text("gptq4: more errors").first).to_be_visible()


def test_both_runs_have_traces_of_the_same_episodes_and_no_more_after_a_rerun(swept, monkeypatch):
    folder, store, _ = swept
    again = run(
        "qagent",
        "sweep",
        "--config",
        "out/config.yaml",
        "--output",
        "out",
        "--json",
        cwd=folder,
        **store.variables,
    )
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", store.url)
    client = MlflowClient(store.url)
    inputs = []
    for child in json.loads(again.stdout)["precisions"].values():
        experiment = client.get_run(child["run_id"]).info.experiment_id
        traces = client.search_traces(locations=[experiment], run_id=child["run_id"])
        inputs.append(sorted(trace.data.spans[0].inputs["task"] for trace in traces))
    assert (len(inputs[0]), inputs[0]) == (3, inputs[1])
    spans = [(span.span_type, span.status.status_code) for span in traces[0].data.spans]
    assert spans[:3] == [("AGENT", "OK"), ("CHAT_MODEL", "OK"), ("TOOL", "ERROR")]
    feedback = {each.name: each.value for each in traces[0].info.assessments}
    assert feedback == {"reward": 1, f"{TOOLS} success (all episodes)": 1}
    differing = client.search_traces(locations=[experiment], run_id=json.loads(again.stdout)["run_id"])
    shown = sorted((each["run"], each["change"]) for each in (t.data.spans[0].inputs for t in differing))
    assert shown == [("bf16", "gptq4: more errors"), ("gptq4", "gptq4: more errors")]
    assert not any(trace.info.assessments for trace in differing)


def test_a_report_that_cannot_hold_every_episode_says_so(page, monkeypatch, tmp_path):
    monkeypatch.setattr(transcripts, "LIMIT", 20_000)
    (tmp_path / "r.html").write_text(html_report(compare(*runs(200, 1, a=Agent(), b=Agent(0.2)))))
    page.goto((tmp_path / "r.html").as_uri())
    page.locator(".finding button").first.click()
    expect(page.locator("#count")).to_contain_text(re.compile(r"holds \d+ of these \d\d+ tasks"))
    expect(page.locator("#sides")).to_contain_text(re.compile("a: solved.*b: failed"))
