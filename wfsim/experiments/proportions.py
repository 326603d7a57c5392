"""Recognizes metrics that count cases, whose intervals need more than the spread between replications."""

from collections.abc import Mapping

import numpy as np

from wfsim.experiments.metric import Metric, RatioFunction
from wfsim.experiments.samples import Sample
from wfsim.experiments.statistics import Values
from wfsim.experiments.units import SHARE


def count_trials(metric: Metric, samples: Mapping[str, Sample], denominators: Mapping[str, Values]) -> dict[str, float]:
    """Return the number of trials by variant if `metric` is a proportion, and otherwise nothing.

    `denominators` holds each replication's, or its number of cases if the metric does not state one.
    """
    values = np.nan_to_num(np.concatenate([sample.values for sample in samples.values()]))
    sizes = np.concatenate([denominators[label] for label in samples])
    if metric.unit not in (SHARE, None) or values.min() < 0 or values.max() > 1:
        return {}
    if metric.bounds is not None and metric.bounds[1] > 1:
        return {}
    is_ratio = isinstance(metric.fn, RatioFunction)
    is_binary = np.isin(values, (0, 1)).all()
    if not is_ratio and is_binary and any(0 < sample.mean < 1 for sample in samples.values()):
        return {label: len(sample.values) for label, sample in samples.items()}  # yes or no for a whole replication
    counts = np.append(sizes, values * sizes)
    has_whole_counts = np.allclose(counts, counts.round(), rtol=0, atol=1e-6)
    if metric.unit == SHARE:
        is_proportion = has_whole_counts or not is_ratio
    else:
        is_proportion = has_whole_counts and bool(values.any())
    if not is_proportion:
        return {}
    return {label: float(denominators[label].sum()) for label in samples if denominators[label].any()}
