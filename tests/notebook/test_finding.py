import wfsim as wf
from wfsim.experiments.report import Report


def test_zero_under_both_is_said_only_of_the_metric_that_is_zero():
    values = {"paid": [3, 4], "nudges": [0, 0]}
    report = Report({"a": values, "b": values}, dict.fromkeys(values, wf.Metric(len)))
    assert report.finding == "Compared with a, b is tied on nudges (zero under both) and paid."
