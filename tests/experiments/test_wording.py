import pytest

import wfsim as wf
from wfsim.experiments.report import Report


def report(unit, baseline, *others, name="m"):
    values = {label: {name: each} for label, each in zip("abc", (baseline, *others), strict=False)}
    return Report(values, {name: wf.Metric(len, unit=unit)})


@pytest.mark.parametrize(
    ("unit", "mean", "gaps", "texts"),
    [
        ("%", 0.478, (-0.00021, 0.00005), ["-0.01 pp", "-0.02 pp", "+0.01 pp"]),
        ("%", 0.00004, (0.00001, 0.00001), ["+0.0010 pp"] * 3),
        ("points", 1200.5, (100, 160), ["+130 points", "+93 points", "+167 points"]),
        ("$", 120.5, (10, 16), ["+$13.00", "+$9.28", "+$16.72"]),
    ],
)
def test_a_difference_and_its_interval_have_the_same_digits(unit, mean, gaps, texts):
    found = report(unit, [mean] * 5, [mean + gap for gap in (*gaps, *gaps, sum(gaps) / 2)])
    row = found.table.iloc[1]
    assert [found.format("m", row[column], signed=True) for column in ("diff", "low", "high")] == texts


def test_each_variant_has_a_sentence_with_even_durations():
    assert report("s", [2280] * 2, [1481] * 2, [2280] * 2).finding == (
        "Compared with a, b is lower on m (24m 41s against 38m 0s). Compared with a, c is tied on m."
    )


@pytest.mark.parametrize(
    ("name", "spoken"),
    [("result: paid", "paid"), ("result: True", "the result True"), ("agents: mean wait", "mean wait for agents")],
)
def test_default_names_read_as_words(name, spoken):
    assert report(None, [1, 1], [2, 2], name=name).finding == f"Compared with a, b is higher on {spoken} (2 against 1)."
