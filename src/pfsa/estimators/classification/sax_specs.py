"""The choice of a signal's SAX specs: filters, lags, intervals and bin edges."""

import numpy as np

from pfsa._utils.arrays import Floats
from pfsa.estimators.classification.feature_description import HALF_INTERVALS
from pfsa.estimators.classification.sax import (
    START_COLUMN,
    STOP_COLUMN,
    SaxSpec,
    apply_filter,
    compute_moments,
    split_segments,
)
from pfsa.multichannel.examples import ChannelValues

MAX_LAG = 256
N_EDGE_EXAMPLES = 4  # The training examples from which one spec takes its bin edges.
MAX_EDGE_SAMPLES = 2048  # Of each of those examples.
QUANTILES = (1 / 6, 1 / 2, 5 / 6)
MAX_QUANTILE_SHIFT = 0.125
LOCAL_EDGES = (-1.2, 0.0, 1.2)  # About those quantiles, in mean absolute deviations.
MAX_LOCAL_SHIFT = 0.5
GOLDEN_RATIO = (1 + 5**0.5) / 2


def build_sax_specs(channel: ChannelValues, max_filters: int, is_positional: bool) -> list[SaxSpec]:
    """Build a local and a standardised spec per filter, on halves of an example or on all of it."""
    filters = _build_filters(int(np.median(channel.lengths)))
    filters = filters[:: -(-len(filters) // max_filters)]
    if is_positional:
        filters.reverse()  # So that a filter gets other bin edges than on the whole example.
        local = _assign_intervals(filters, 0)
        standardized = _assign_intervals(filters, 1)
    else:
        local = filters
        standardized = [
            spec._replace(window_size=1, step=spec.lag if spec.differences else 1)
            for spec in filters
        ]
    return _spread_local_edges(local) + _fit_edges(standardized, channel)


def _build_filters(length: int) -> list[SaxSpec]:
    """Build specs for signals of about `length` samples: a few per half octave of lags."""
    max_lag = min(max(length / 6, 2), MAX_LAG)
    specs = []
    for lag in sorted({round(2 ** (i / 2)) for i in range(int(2 * np.log2(max_lag)) + 1)}):
        half = max(lag // 2, 1)
        quarter = max(lag // 4, 1)
        specs += [
            SaxSpec(window_size=half, differences=0, step=1, lag=lag),
            SaxSpec(window_size=half, differences=1, step=lag, lag=lag),
            SaxSpec(window_size=half, differences=2, step=half, lag=lag),
            SaxSpec(window_size=quarter, differences=1, step=quarter, lag=lag),
            SaxSpec(window_size=quarter, differences=2, step=quarter, lag=lag),
        ]
        if lag <= 8:
            specs.append(SaxSpec(window_size=1, differences=2, step=1, lag=lag))
    return list(dict.fromkeys(specs))


def _assign_intervals(specs: list[SaxSpec], rotation: int) -> list[SaxSpec]:
    """Restrict each spec to the next of `HALF_INTERVALS`, beginning at index `rotation`."""
    return [
        spec._replace(interval=HALF_INTERVALS[i % len(HALF_INTERVALS)])
        for i, spec in enumerate(specs, rotation)
    ]


def _compute_shift(index: int) -> float:
    """Compute a term of a low-discrepancy sequence from -1 to 1."""
    return float(2 * (index * GOLDEN_RATIO % 1) - 1)


def _spread_local_edges(specs: list[SaxSpec]) -> list[SaxSpec]:
    """Give each spec other edges, so that together they resolve many levels."""
    return [
        spec._replace(edges=tuple(x + MAX_LOCAL_SHIFT * _compute_shift(i) for x in LOCAL_EDGES))
        for i, spec in enumerate(specs)
    ]


def _fit_edges(specs: list[SaxSpec], channel: ChannelValues) -> list[SaxSpec]:
    """Convert `specs` to ones with edges at quantiles of the standardised training signals.

    Each spec has other examples and other quantiles. One that is too long for them is dropped.
    """
    values, segments = split_segments(channel)
    if not len(segments):
        return []
    rng = np.random.default_rng(0)
    lengths = segments[:, STOP_COLUMN] - segments[:, START_COLUMN]
    choices = rng.choice(len(segments), (len(specs), N_EDGE_EXAMPLES), p=lengths / lengths.sum())
    signals = {
        i: _standardize_signal(values[segments[i, START_COLUMN] : segments[i, STOP_COLUMN]])
        for i in np.unique(choices).tolist()
    }
    fitted = []
    for i, (spec, chosen) in enumerate(zip(specs, choices.tolist(), strict=True)):
        samples = [apply_filter(signals[j], spec) for j in chosen if len(signals[j]) > spec.span]
        if samples:
            start, stop = spec.interval
            sample = np.concatenate([x[int(start * len(x)) : int(stop * len(x))] for x in samples])
            sample.sort()
            shift = MAX_QUANTILE_SHIFT * _compute_shift(i)
            indices = [int(len(sample) * (quantile + shift)) for quantile in QUANTILES]
            fitted.append(spec._replace(is_local=False, edges=tuple(sample[indices].tolist())))
    return fitted


def _standardize_signal(signal: Floats) -> Floats:
    """Return the first `MAX_EDGE_SAMPLES` of `signal`, scaled by its mean and deviation."""
    mean, deviation = compute_moments(signal)
    return (signal[:MAX_EDGE_SAMPLES] - float(signal[0]) - mean) / (deviation or 1)
