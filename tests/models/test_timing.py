import json
import pickle
from datetime import UTC, timedelta, timezone

import numpy as np
import pytest
from event_logs import HOUR, generate_log, read_log

import pfsa

LOG = generate_log(1500, pace_spread=0.8)
CASE = ["submit", "check", "revise"]
TIMES = np.array(["2030-01-01T00", "2030-01-01T01", "2030-01-01T12"], "datetime64[s]")


@pytest.fixture(scope="module")
def model():
    return pfsa.dmarkov(read_log(LOG), 1)


def evaluate_cases(model, log, level=0.9):
    """Return the true, predicted, low and high remaining times at all events but the last."""
    data = read_log(log)
    columns = [
        [
            (times[-1] - times[:-1]) / np.timedelta64(1, "s"),
            model.predict_remaining_time(case[:-1], times[:-1]),
            *model.predict_remaining_time_interval(case[:-1], times[:-1], level),
        ]
        for case, times in zip(data, data.split(data.times), strict=True)
    ]
    return np.hstack(columns)


def test_delays_match_pandas(model):
    delays = LOG.groupby("case").time.diff().dt.total_seconds()
    groups = delays.groupby([LOG.activity.shift(), LOG.activity])
    states = dict(zip(model.states([*CASE, "check"])[1:], CASE, strict=True))
    for index, row in model.to_pandas().dropna(subset="median_delay").iterrows():
        expected = groups.get_group((states[row.state], row.symbol))
        assert model.delays.count[index] == len(expected)
        assert (row.total_delay, row.mean_delay) == pytest.approx((expected.sum(), expected.mean()))
        quantiles = np.quantile(expected, [0.05, 0.25, 0.5, 0.75, 0.95], method="inverted_cdf")
        assert model.delays.quantiles[index] == pytest.approx(quantiles, rel=0.02)
    assert model.delays.count.sum() == delays.count()


def test_counted_cases_weigh_as_their_copies():
    log = generate_log(20).assign(copies=lambda x: 1 + x.case % 3)
    model = pfsa.dmarkov(read_log(log, count="copies"), 1)
    delays = log.groupby("case").time.diff().dt.total_seconds()
    assert model.delays.total.sum() == pytest.approx((delays * log.copies).sum())


def test_prediction_uses_elapsed_time_and_interval_covers(model):
    test_log = generate_log(400, seed=1, pace_spread=0.8)
    actual, predicted, low, high = evaluate_cases(model, test_log, level=0.8)
    assert ((low <= actual) & (actual <= high)).mean() == pytest.approx(0.8, abs=0.05)
    activities = test_log.activity[test_log.case.duplicated(keep="last")].to_numpy()
    errors = [abs(x - np.median(x)).sum() for x in (actual[activities == name] for name in CASE)]
    assert abs(actual - predicted).sum() < 0.9 * sum(errors)


def test_prediction_uses_only_the_past(model):
    expected = model.predict_remaining_time(CASE, TIMES)
    for length in range(3):
        actual = model.predict_remaining_time(CASE[:length], TIMES[:length])
        assert np.array_equal(actual, expected[:length])
    assert model.predict_remaining_time(["submit", "check", "reject"], TIMES)[-1] == 0


def test_running_cases_do_not_shorten_the_prediction():
    log = generate_log(3000)
    log["time"] -= (log.case * 0.97).astype("timedelta64[s]") * HOUR  # All start within 90 hours.
    snapshot = log[log.time < np.datetime64("2030-01-04T18")]
    model = pfsa.dmarkov(read_log(snapshot, end_symbols=["approve", "reject"]), 1)
    expected = log.groupby("case").hours.agg(np.ptp).median() * HOUR
    assert model.predict_remaining_time(CASE[:1], TIMES[:1]) == pytest.approx(expected, rel=0.12)


def test_times_of_any_type_agree(model):
    datetimes = [x.replace(tzinfo=UTC) for x in TIMES.tolist()]
    datetimes[1] = datetimes[1].astimezone(timezone(timedelta(hours=5)))
    expected = model.predict_remaining_time(CASE, TIMES)
    for times in (datetimes, TIMES.astype(str), TIMES - TIMES[0], [0, HOUR, 12 * HOUR]):
        assert np.array_equal(model.predict_remaining_time(CASE, times), expected)


def test_saved_and_pickled_models_keep_their_times(model, tmp_path):
    model.save(tmp_path / "model.json")
    expected = model.predict_remaining_time_interval(CASE, TIMES)
    for copy in (pfsa.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_remaining_time_interval(CASE, TIMES), expected)
        assert np.array_equal(copy.delays.quantiles, model.delays.quantiles, equal_nan=True)
    fields = json.loads((tmp_path / "model.json").read_text())
    fields["remaining_time"]["trees"]["feature"][0] = 99
    (tmp_path / "model.json").write_text(json.dumps(fields))
    with pytest.raises(pfsa.InputError, match="damaged"):
        pfsa.load(tmp_path / "model.json")


@pytest.mark.parametrize("n_cases", [1, 2, 5])
def test_few_cases_give_finite_predictions(n_cases):
    model = pfsa.learn(read_log(generate_log(n_cases)))
    with pytest.warns(UserWarning, match="never seen"):
        low, high = model.predict_remaining_time_interval(["submit", "new", None], TIMES)
    assert np.isfinite(high).all()
    assert (low <= high).all()


def test_refit_and_streams_have_delays(model):
    assert model.refit(read_log(generate_log(30))).delays.count.sum() < 150
    stream_model = pfsa.dmarkov(read_log(LOG[:200], traces=False), 1)
    assert stream_model.delays.count.any()
    with pytest.raises(pfsa.InputError, match="learned from traces with times"):
        stream_model.predict_remaining_time(CASE, TIMES)


@pytest.mark.parametrize(
    "times", [TIMES[:2], None, ["a", "b", "c"], [0, np.nan, 1], [0, None, 1], [[0, 1, 2]]]
)
def test_invalid_times_are_rejected(model, times):
    with pytest.raises(pfsa.InputError, match="`times`"):
        model.predict_remaining_time(CASE, times)


def test_decreasing_times_are_rejected_and_equal_times_are_not(model):
    with pytest.raises(pfsa.InputError, match="`times` must not decrease, but does at position 1"):
        model.predict_remaining_time(CASE, [120, 60, 0])
    assert np.isfinite(model.predict_remaining_time(CASE, [0, 60, 60])).all()
