import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pfsa


def test_bins_have_equal_frequency_or_equal_width(rng):
    signal = rng.exponential(size=1000)
    assert np.bincount(pfsa.Quantizer(4).fit_transform(signal)).tolist() == [250] * 4
    assert pfsa.Quantizer(4, "width").fit([0.0, 1.0, 8.0]).edges_.tolist() == [2, 4, 6]


def test_outer_bins_of_explicit_edges_are_unbounded():
    quantizer = pfsa.Quantizer([0, 1]).fit([0.5])
    assert quantizer.transform([-np.inf, -5, 0, 0.5, 1, 1e300]).tolist() == [0, 0, 1, 1, 2, 2]


def test_default_bin_count_grows_with_sample_count(rng):
    bin_counts = [len(pfsa.Quantizer().fit(rng.random(n)).edges_) + 1 for n in (10, 1000, 100_000)]
    assert bin_counts == [2, 4, 8]


@pytest.mark.parametrize("method", ["frequency", "width"])
def test_constant_signal_has_one_bin(method):
    assert not pfsa.Quantizer(7, method).fit_transform([0.1] * 20).any()


def test_dominant_value_is_separated_from_other_values():
    assert pfsa.Quantizer(4).fit([0.0] * 95 + [1.5] * 5).edges_.tolist() == [1.5]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=40), st.integers(2, 9))
def test_bins_are_nonempty_and_monotonic(values, bins):
    quantizer = pfsa.Quantizer(bins).fit(values)
    bin_indices = quantizer.transform(sorted(values))
    assert set(bin_indices) == set(range(len(quantizer.edges_) + 1))
    assert (np.diff(bin_indices) >= 0).all()
    assert len(set(bin_indices)) >= min(len(set(values)), 2)


def test_differences_do_not_span_missing_values_or_sequences():
    signals = [[1.0, 2.0, np.nan, 5.0, 4.0], [9.0, 10.0]]
    bin_indices = pfsa.Quantizer([0], differences=1).fit_transform(signals)
    assert [x.tolist() for x in bin_indices] == [[None, 1, None, None, 0], [None, 1]]


def test_channels_have_separate_edges(rng, reloaded):
    signals = rng.random((5, 2, 40)) * [[1], [100]]
    quantizer = reloaded(pfsa.Quantizer(np.int64(2)).fit(signals))
    assert quantizer.transform(signals).mean((0, 2)).tolist() == [0.5, 0.5]
    with pytest.raises(pfsa.InputError, match="40 channels and"):
        quantizer.transform(signals[:, 0])


def test_each_column_of_data_frame_has_its_own_edges(rng, reloaded):
    frame = pd.DataFrame({"volts": rng.random(40), "rpm": 900 + rng.random(40)}, range(5, 45))
    quantizer = reloaded(pfsa.Quantizer(2).fit(frame))
    expected = (frame > frame.median()).astype(int)
    assert np.array_equal(quantizer.transform(frame.to_numpy()), expected)
    assert np.array_equal(quantizer.transform(dict(frame))["rpm"], expected["rpm"])
    quantizer.set_output(transform="pandas")
    pd.testing.assert_frame_equal(quantizer.transform(frame[["rpm", "volts"]]), expected)


def test_data_frame_is_differenced_down_its_columns():
    frame = pd.DataFrame({"up": [1, 2, 3], "down": pd.array([9, 8, None], "Int64")})
    bin_indices = pfsa.Quantizer([0], differences=1).fit_transform(frame)
    assert bin_indices.tolist() == [[None, None], [1, 0], [1, None]]


def test_one_unnamed_channel_applies_to_every_column(rng):
    signals = rng.random((5, 4))
    quantizer = pfsa.Quantizer(3).fit(signals)
    assert np.array_equal(quantizer.transform(pd.DataFrame(signals)), quantizer.transform(signals))


@pytest.mark.parametrize("n_edges", [0, 1, 2, 7, 100])
def test_bin_indices_agree_with_searchsorted(n_edges, rng):
    edges = np.sort(rng.normal(size=n_edges))
    values = np.concatenate([rng.normal(size=2500), edges, [-np.inf, np.inf, np.nan]])
    expected = [*edges.searchsorted(values[:-1], "right"), None]
    assert pfsa.Quantizer(edges).fit_transform(values).tolist() == expected


@pytest.mark.parametrize("bins", [3, [-1, 1], pfsa.Quantizer(3, "width", differences=2)])
def test_saved_model_scores_chunked_signal_like_whole_signal(bins, rng, reloaded):
    signal = rng.normal(size=500).cumsum()
    model = pfsa.dmarkov(signal, history=1, bins=bins)
    stream = reloaded(model).stream()
    surprisals = [stream.update(chunk) for chunk in np.split(signal, [1, 2, 100])]
    np.testing.assert_allclose(np.concatenate(surprisals), model.surprise(signal))


def test_learner_uses_edges_of_fitted_quantizer(rng):
    quantizer = pfsa.Quantizer(2).fit([0.0, 0.25])
    model = pfsa.dmarkov(rng.random(99), history=1, bins=quantizer)
    assert model.symbol_table.bins.edges == (0.25,)


@pytest.mark.parametrize(
    ("options", "signal", "message"),
    [
        ({"bins": 1}, [1.5], "bins"),
        ({"bins": [2, 1]}, [1.5], "edges"),
        ({"bins": "many"}, [1.5], "bins"),
        ({"method": "mean"}, [1.5], "method"),
        ({"differences": 9}, [1.5], "differences"),
        ({}, [np.nan], "no "),
        ({}, [], "no "),
        ({}, ["a", "b"], "number|numeric"),
    ],
)
def test_fit_rejects_invalid_input(options, signal, message):
    with pytest.raises(pfsa.InputError, match=message):
        pfsa.Quantizer(**options).fit(signal)
