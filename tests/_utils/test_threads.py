import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from small_partitions import NON_SYNCHRONIZING_MACHINE

import pfsa
from pfsa._utils.threads import map_in_threads
from pfsa.sequences import encoded

H = pfsa.process("H")
DATA = H.sample(30_000)


@pytest.fixture(autouse=True)
def use_small_chunks_and_three_threads(monkeypatch):
    monkeypatch.setattr(encoded, "CHUNK_SIZE", 2048)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")


def compute_all_results():
    learned = pfsa.crissis(DATA)
    scores = [
        (model.log_loss(DATA), model.surprise(DATA).tobytes(), model.states(DATA).tobytes())
        for model in (learned, NON_SYNCHRONIZING_MACHINE)
    ]
    return learned.to_json(), learned.refit(DATA).to_json(), scores


def test_map_in_threads_preserves_order():
    second_done = threading.Event()

    def process_item(item):
        assert item > 0 or second_done.wait(60)
        second_done.set()
        return item

    assert list(map_in_threads(process_item, range(20))) == list(range(20))


def test_map_in_threads_propagates_error_and_cancels_pending_items():
    started_items = []

    def process_item(item):
        started_items.append(item)
        return 1 / item

    with pytest.raises(ZeroDivisionError, match="division by zero"):
        list(map_in_threads(process_item, range(1000)))
    assert len(started_items) < 10


@pytest.mark.parametrize("n_threads", ["1", "2", "7"])
def test_results_do_not_depend_on_thread_count(n_threads, monkeypatch):
    expected = compute_all_results()
    monkeypatch.setenv("NUMBA_NUM_THREADS", n_threads)
    assert compute_all_results() == expected


def test_model_scoring_is_thread_safe():
    samples = [H.sample(10_000, seed=seed) for seed in range(8)]
    model = pfsa.crissis(DATA)
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(model.surprise, samples))
    assert np.array_equal(actual, [model.surprise(sample) for sample in samples])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_forked_child_can_use_threads_after_parent():
    expected = compute_all_results()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compute_all_results).get(60) == expected
