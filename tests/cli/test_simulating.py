import sys
from pathlib import Path

import pytest

MODEL = """
import wfsim as wf

print("noise")

class Queueing(wf.Workflow):
    wait: wf.Duration = "1h"
    zip: str = ""
    rounds: int = 1

    async def run(self) -> str:
        await wf.sleep(self.wait * self.rounds)
        return self.zip or "none"

scenario = wf.Scenario(wf.arrivals.gaps("1h"), duration="10h")
metrics = {"took": wf.Metric(lambda r: r.runs.duration.mean(), unit="h")}
variants = {"now": Queueing, "slow": Queueing.variant(wait="3h")}
"""


@pytest.fixture
def model(cli):
    Path("shop").mkdir()
    Path("shop/__init__.py").touch()
    Path("shop/model.py").write_text(MODEL)


@pytest.mark.parametrize("name", ["shop.model", "shop/model.py", "./shop/../shop/model.py"])
def test_a_module_has_one_name_however_it_is_given(cli, model, name):
    assert cli.json("simulate", name)["metrics"] == {"took": 1}
    assert "shop.model" in sys.modules and "model" not in sys.modules


@pytest.mark.parametrize(
    "settings", [("wait=2h", "rounds=3", "zip=12345"), ('{"wait": "2h", "rounds": 3}',), ("slow.toml", "rounds=3")]
)
def test_simulate_with_other_settings(cli, model, settings):
    Path("slow.toml").write_text('wait = "2h"')
    summary = cli.json("simulate", "shop.model", "--duration", "5h", *(f"--set={each}" for each in settings))
    assert (summary["statuses"], summary["metrics"]) == ({"completed": 5}, {"took": 6})


def test_simulate_has_default_metrics_and_a_chart(cli):
    out = cli.ok("simulate", "wfsim.examples.reminder", "--duration", "6h", "--chart", "outcomes.svg")
    assert "cases of Reminder" in out and "result: activated" in out and "reminded" in out
    assert "lapsed" in Path("outcomes.svg").read_text()


@pytest.mark.parametrize(
    ("options", "differences"),
    [
        ((), {"now": 0, "slow": 2}),
        (("--variant", "rounds=2"), {"default": 0, "rounds=2": 1}),
        (("--variant", "wait=4h", "--variant", "wait=1h"), {"wait=4h": 0, "wait=1h": -3}),
    ],
)
def test_compare(cli, model, options, differences):
    table = cli.json("compare", "shop.model", "--replications", 2, *options)["table"]
    assert {row["variant"]: row["diff"] for row in table} == differences
    assert table[0]["p"] is None


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ((), 2, "Say what to compare"),
        (("--variant", "remind_after=24"), 2, "Cannot read '24' as a duration"),
        (("--variant", "remind=1h"), 2, "has no field 'remind'"),
        (("--variant", 'email=["a",]', "--variant", 'reminded=["a",]'), 2, "trailing comma"),
        (("--variant", "missing.toml"), 2, "No such file"),
        (("--variant", "{}", "--workflow", "Remindr"), 3, "Did you mean 'Reminder'"),
        (("--variant", "{}", "--scenario", "busy"), 3, "no scenario 'busy'"),
        (("--variant", "{}", "--chart", "no/chart.png"), 2, "cannot be written"),
    ],
)
def test_bad_input(cli, options, code, message):
    assert message in cli.error(code, "compare", "wfsim.examples.reminder", *options)


@pytest.mark.parametrize("options", [("--workflow", "Queueing"), ("--version", 1)])
def test_compare_rejects_options_that_the_modules_variants_would_ignore(cli, model, options):
    outcome = cli("compare", "shop.model", *options)
    assert outcome.code == 2
    assert f"{options[0]} selects the workflow that --variant changes" in outcome.err


@pytest.mark.parametrize(("warmup", "note"), [("auto", 'warmup="auto" chose no warm-up.'), ("0", None), ("2h", None)])
def test_compare_takes_a_warmup(cli, model, warmup, note):
    notes = cli.json("compare", "shop.model", "--replications", 2, "--warmup", warmup)["notes"]
    assert next((text for text in notes if "warmup" in text), None) == note


def test_the_demo_finds_the_known_answer(cli):
    rows = {(row["metric"], row["variant"]): row for row in cli.json("demo")["table"]}
    assert rows["activated", "24h"]["mean"] == pytest.approx(0.4797, abs=0.011)  # three standard errors
    assert rows["reminded", "72h"]["diff"] == pytest.approx(0.6893 - 0.8426, abs=0.008)
    assert (rows["activated", "72h"]["verdict"], rows["reminded", "72h"]["verdict"]) == ("equivalent", "better")
    assert Path("wfsim-demo.png").read_bytes().startswith(b"\x89PNG")


def test_a_setting_must_be_finite(cli):
    Path("priced.py").write_text(
        MODEL.replace("Queueing", "Priced").replace("rounds: int", "rounds: float").replace("print", "str")
    )
    assert "Priced.rounds cannot be NaN" in cli.error(2, "simulate", "priced.py", "--set", "rounds=nan")


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_error_names_the_users_line_in_any_process(cli, jobs):
    code = MODEL.replace("Queueing", f"Dividing{jobs}").replace('self.zip or "none"', "1 / 0").replace("print", "str")
    Path("dividing.py").write_text(code)
    assert "dividing.py, line 13)" in cli.error(1, "compare", "dividing.py", "--replications", 2, "--jobs", jobs)


VERSIONS = """
import wfsim as wf

class Lease(wf.Workflow):
    async def run(self) -> None:
        await wf.sleep("1d")

class LeaseTwo(Lease, name="Lease", version=2): ...

scenario = wf.Scenario(wf.arrivals.fixed(1))
"""


@pytest.mark.parametrize(
    ("options", "title"),
    [
        ((), "Lease v2"),
        (("--workflow", "Lease"), "Lease v2"),
        (("--workflow", "LeaseTwo"), "Lease v2"),
        (("--workflow", "Lease", "--version", 1), "Lease"),
    ],
)
def test_a_name_means_its_highest_version(cli, options, title):
    Path("leases.py").write_text(VERSIONS)
    assert cli.ok("simulate", "leases", *options).startswith(f"1 case of {title}:")


def test_runs_can_be_picked_by_version(cli, monkeypatch):
    Path("leases.py").write_text(VERSIONS)
    monkeypatch.setenv("WFSIM_APP", "leases")
    cli.ok("start", "Lease", "--id", "old", "--version", 1)
    cli.ok("start", "Lease", "--id", "new")
    assert [run["id"] for run in cli.json("list", "--workflow", "Lease", "--version", 1)] == ["old"]
    assert "goes with --workflow" in cli.error(2, "terminate", "--status", "open", "--version", 1)
    assert cli.json("terminate", "--workflow", "Lease", "--version", 1)["count"] == 1
    assert [run["id"] for run in cli.json("list", "--status", "open")] == ["new"]
