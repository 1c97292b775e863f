"""The default learner on data that a small machine made."""

import logging
import signal
import threading

import numpy as np
import pytest

import pfsa
from pfsa._utils.progress import report_progress_to

H = pfsa.process("H")
LARGE = pfsa.random_machine(12, 4)


@pytest.mark.parametrize("name", ["H", "even", "RRXOR", "golden mean", "parity", "random 12x4"])
def test_the_true_machine_is_found(name):
    source = pfsa.process(name)
    model = pfsa.learn(source.sample(20_000))
    assert model.n_states == source.n_states
    assert np.count_nonzero(model.probabilities) == np.count_nonzero(source.probabilities)
    assert pfsa.distance(model, source) < 0.01


@pytest.mark.parametrize("symbols", [1, 2, 12])
def test_noise_has_one_state(symbols):
    assert pfsa.learn(np.random.default_rng(0).integers(symbols, size=20_000)).n_states == 1


@pytest.mark.parametrize("name", ["H", "even", "parity"])
def test_short_sequences_and_gaps_add_no_states(name):
    source = pfsa.process(name)
    data = source.sample(40_000)
    holed = np.where(np.random.default_rng(0).random(len(data)) < 0.02, np.nan, data)
    assert pfsa.learn(data.reshape(-1, 20)).n_states == source.n_states
    assert pfsa.learn(holed).n_states == source.n_states


def test_traces_keep_their_start_and_their_ends():
    table = [[1, 2], [1, 0], [0, -1]]
    chances = [[0.7, 0.3, 0], [0.2, 0.5, 0.3], [0.5, 0, 0.5]]
    model = pfsa.learn(pfsa.PFSA(table, chances, traces=True).sample(5000), traces=True)
    assert model.transitions[:, :2].tolist() == table
    assert model.probabilities == pytest.approx(np.array(chances), abs=0.03)


def test_long_runs_and_a_rare_state():
    rare = pfsa.PFSA([[0, 1], [2, 0], [0, 0]], [[0.9995, 0.0005], [0.9, 0.1], [0.1, 0.9]])
    assert pfsa.learn(rare.sample(1_000_000)).n_states == 3


def test_more_data_buys_a_finer_state():
    data = pfsa.PFSA([[0, 1], [0, 1]], [[0.5, 0.5], [0.505, 0.495]]).sample(5_000_000)
    assert [pfsa.learn(data[:n]).n_states for n in (50_000, None)] == [1, 2]


def test_states_are_numbered_alike_whatever_the_sample():
    first, second = (pfsa.learn(LARGE.sample(30_000, seed=seed), seed=seed) for seed in (1, 2))
    assert first.transitions.tolist() == second.transitions.tolist()


def test_the_thread_count_changes_nothing(monkeypatch):
    data, saved = LARGE.sample(3000), []
    for threads in "14":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        saved.append(pfsa.learn(data).to_json())
    assert saved[0] == saved[1]


@pytest.mark.parametrize("bound", [{"max_states": 4}, {"seconds": 1e-3}])
def test_a_bound_that_ends_the_search_is_named(bound, caplog):
    with caplog.at_level(logging.INFO, "pfsa"):
        model = pfsa.learn(LARGE.sample(50_000), **bound)
    assert model.n_states <= bound.get("max_states", 11)
    assert [model.origin["ended_by"]] == list(bound)
    assert "ended the search" in caplog.text


def test_rivals_trail_further_with_more_data(caplog):
    with caplog.at_level(logging.INFO, "pfsa"):
        sure = pfsa.learn(H.sample(30_000))
        assert "choice open" not in caplog.text
        unsure = [pfsa.learn(H.sample(400, seed=seed)) for seed in range(8)]
        assert "choice open" in caplog.text
    assert all(0 <= model.rivals[0][1] < sure.rivals[0][1] for model in unsure)
    assert all(rival.transitions.tolist() != sure.transitions.tolist() for rival, _ in sure.rivals)


def test_ctrl_c_stops_a_long_search_and_its_threads():
    data, before = pfsa.random_machine(200, 4).sample(1_000_000), set(threading.enumerate())
    rounds = []

    def interrupt_the_third_round(activity, _):
        rounds.append(activity)
        if len(rounds) == 3:
            main = threading.main_thread().ident
            threading.Timer(0.02, signal.pthread_kill, [main, signal.SIGINT]).start()

    with pytest.raises(KeyboardInterrupt), report_progress_to(interrupt_the_third_round):
        pfsa.learn(data)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.parametrize("option", [{"max_states": 0}, {"seconds": -1}, {"seed": "x"}])
def test_a_bad_option_is_named(option):
    with pytest.raises(pfsa.InputError, match=next(iter(option))):
        pfsa.learn("abab", **option)
