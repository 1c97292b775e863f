"""The Kullback-Leibler divergence of a sliding window's n-gram frequencies from the normal ones.

It is computed as the code length of the window's n-grams under the normal frequencies, minus that
under the window's empirical frequencies. It grows with improbable n-grams, and also where the
signal is too regular.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, as_readonly, find_sorted_indices
from pfsa._utils.jit import inner_kernel
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError
from pfsa.multichannel.examples import Channel
from pfsa.multichannel.lagged_features import LaggedNgramSpec, NgramExtractor
from pfsa.stats.tail import N_FOLDS

MAX_BUCKETS = 65521  # If there are more possible n-grams, they are hashed modulo this prime.
MIN_STD_BITS = 1.0  # If normal windows never vary, rounding errors must not be anomalies.
SEASONAL_DAMPING = 0.5  # The factor on an excess that an anomaly one period earlier may explain.


class _HashedNgrams(NamedTuple):
    """The n-grams of concatenated items, without those that contain a missing value."""

    positions: Ints
    buckets: Ints
    lengths: Ints  # The number of n-grams in each item.


@dataclass(frozen=True, eq=False)
class WindowDivergence:
    """The normal counts of one n-gram spec, and the moments of its divergence by window size."""

    spec: LaggedNgramSpec
    is_periodic: bool  # Whether the longest delay is a period of the signal.
    counts: Ints  # By bucket.
    baseline: Floats  # The mean divergence of held-out normal windows.
    inverse_std: Floats  # 0 for a window size that no normal item reaches.

    @classmethod
    def fit(
        cls,
        spec: LaggedNgramSpec,
        is_periodic: bool,
        extractor: NgramExtractor,
        window_sizes: Ints,
        totals: Floats,
    ) -> Self:
        """Count the n-grams, and add the cross-validated squared z-scores to `totals`."""
        ngrams = _hash_ngrams(spec, extractor)
        n_ngrams = len(ngrams.buckets)
        n_buckets = min(spec.n_ngrams, MAX_BUCKETS)
        keys = np.arange(n_ngrams) * N_FOLDS // max(n_ngrams, 1) * n_buckets + ngrams.buckets
        fold_counts = np.bincount(keys, minlength=N_FOLDS * n_buckets).reshape(N_FOLDS, n_buckets)
        counts = fold_counts.sum(0)
        surprisals = _compute_surprisals(counts - fold_counts).ravel()[keys]
        divergences = _compute_divergences(
            ngrams.buckets, surprisals, ngrams.lengths, n_buckets, window_sizes
        )
        baseline = np.zeros(len(window_sizes))
        inverse_std = np.zeros(len(window_sizes))
        for i, window_size in enumerate(window_sizes):
            has_window = ngrams.lengths >= window_size
            if has_window.any():
                sample = divergences[i]
                if not has_window.all():
                    sample = sample[np.repeat(has_window, ngrams.lengths)]
                baseline[i] = sample.mean()
                inverse_std[i] = 1 / max(sample.std(), MIN_STD_BITS)
        model = cls(
            spec=spec,
            is_periodic=is_periodic,
            counts=counts,
            baseline=baseline,
            inverse_std=inverse_std,
        )
        model._add_divergences(divergences, ngrams, totals)
        return model

    def add_squared_z_scores(
        self, extractor: NgramExtractor, window_sizes: Ints, totals: Floats
    ) -> None:
        """Add each window's squared positive z-score to `totals[window_index, position]`."""
        ngrams = _hash_ngrams(self.spec, extractor)
        surprisals = self.surprisals[ngrams.buckets]
        divergences = _compute_divergences(
            ngrams.buckets, surprisals, ngrams.lengths, len(self.counts), window_sizes
        )
        self._add_divergences(divergences, ngrams, totals)

    def _add_divergences(self, divergences: Floats, ngrams: _HashedNgrams, totals: Floats) -> None:
        # An anomalous day differs from both the previous and the next week. The same day of the
        # next week differs only from the previous week, and is damped.
        if self.is_periodic:
            item_ids = np.arange(len(ngrams.lengths)).repeat(ngrams.lengths)
            period = self.spec.lags[0].delay
            next_indices = find_sorted_indices(ngrams.positions, ngrams.positions + period)
            has_next = (next_indices >= 0) & (item_ids[next_indices] == item_ids)
            for row, baseline in zip(divergences, self.baseline, strict=True):
                excess = (row - row[next_indices].clip(baseline)).clip(0)
                row -= (1 - SEASONAL_DAMPING) * has_next * excess
        _accumulate_squared_z_scores(
            divergences, self.baseline, self.inverse_std, ngrams.positions, totals
        )

    @cached_property
    def surprisals(self) -> Floats:
        """The surprisal of each bucket under the normal frequencies, in bits."""
        return _compute_surprisals(self.counts)

    def to_json(self) -> Json:
        buckets = np.flatnonzero(self.counts)
        return {
            "taps": self.spec.to_json(),
            "periodic": self.is_periodic,
            "cells": buckets.tolist(),
            "counts": self.counts[buckets].tolist(),
            "usual": self.baseline.tolist(),
            "weight": self.inverse_std.tolist(),
        }

    @classmethod
    def from_json(cls, fields: Json, channels: list[Channel], n_window_sizes: int) -> Self:
        spec = LaggedNgramSpec.from_json(fields["taps"], channels)
        counts = np.zeros(min(spec.n_ngrams, MAX_BUCKETS), np.int64)
        counts[parse_array(fields["cells"], int)] = parse_array(fields["counts"], int)
        baseline = parse_array(fields["usual"], float)
        inverse_std = parse_array(fields["weight"], float)
        if counts.min() < 0 or not len(baseline) == len(inverse_std) == n_window_sizes:
            raise InputError(
                "`counts` must be non-negative, and `usual` and `weight` must have length"
                f" {n_window_sizes}."
            )
        return cls(
            spec=spec,
            is_periodic=bool(fields["periodic"]),
            counts=counts,
            baseline=baseline,
            inverse_std=inverse_std,
        )


def _hash_ngrams(spec: LaggedNgramSpec, extractor: NgramExtractor) -> _HashedNgrams:
    ngrams = extractor.extract_ngrams(spec)
    positions = np.flatnonzero(ngrams >= 0)
    buckets = ngrams[positions]
    if spec.n_ngrams > MAX_BUCKETS:
        buckets %= MAX_BUCKETS
    lengths = np.diff(positions.searchsorted(extractor.get_lengths(spec).cumsum()), prepend=0)
    return _HashedNgrams(positions, buckets, lengths)


def _compute_surprisals(counts: Array) -> Floats:
    # Not a `BackoffModel`: these estimates do not sum to 1, and saved baselines depend on them.
    surprisals: Floats = np.log2((counts.sum(-1, keepdims=True) + 1) / (counts + 0.5))
    return surprisals


def _compute_divergences(
    buckets: Ints, surprisals: Floats, lengths: Ints, n_buckets: int, window_sizes: Ints
) -> Floats:
    """Compute the divergences in bits per window, with shape (n_window_sizes, n_ngrams)."""
    divergences = np.empty((len(window_sizes), len(buckets)))
    window_counts = np.zeros(n_buckets, np.int64)
    possible_counts = np.arange(window_sizes.max() + 1)
    increments = np.diff(possible_counts * np.log2(possible_counts.clip(1)))
    for window_size, row in zip(window_sizes.tolist(), divergences, strict=True):
        _slide_window(
            buckets, surprisals, as_readonly(lengths), window_size, increments, window_counts, row
        )
    return divergences


@inner_kernel
def _slide_window(
    buckets: Ints,
    surprisals: Floats,
    lengths: Ints,
    window_size: int,
    increments: Floats,
    window_counts: Ints,
    out: Floats,
) -> None:
    """Write the divergence of the window centred on each n-gram to `out`.

    Windows are shifted to stay within their item; an item shorter than `window_size` gets 0.
    `increments[c]` is the increase of c · log2(c) from c to c + 1. `window_counts` is all zeros
    before and after the call.
    """
    half_window = window_size // 2
    stop = 0
    for length in lengths:
        start = stop
        stop = start + length
        item_buckets = buckets[start:stop]
        item_surprisals = surprisals[start:stop]
        item_out = out[start:stop]
        if length < window_size:
            item_out[:] = 0
            continue
        total = 0.0
        for i in range(window_size):
            total += item_surprisals[i] + increments[window_counts[item_buckets[i]]] - increments[i]
            window_counts[item_buckets[i]] += 1
        item_out[: half_window + 1] = total
        entering_buckets = item_buckets[window_size:]
        entering_surprisals = item_surprisals[window_size:]
        shifted_out = item_out[half_window + 1 :]
        for i in range(len(entering_buckets)):
            leaving = np.uint64(item_buckets[i])
            entering = np.uint64(entering_buckets[i])
            window_counts[leaving] -= 1
            removed = item_surprisals[i] + increments[np.uint64(window_counts[leaving])]
            added = entering_surprisals[i] + increments[np.uint64(window_counts[entering])]
            total += added - removed
            window_counts[entering] += 1
            shifted_out[i] = total
        shifted_out[len(entering_buckets) :] = total
        for bucket in item_buckets[length - window_size :]:
            window_counts[bucket] = 0


@inner_kernel
def _accumulate_squared_z_scores(
    divergences: Floats, baseline: Floats, inverse_std: Floats, positions: Ints, totals: Floats
) -> None:
    for i in range(len(divergences)):
        for j in range(len(positions)):
            z_score = max(divergences[i, j] - baseline[i], 0.0) * inverse_std[i]
            totals[i, np.uint64(positions[j])] += z_score * z_score
