from collections import Counter, defaultdict

import numpy as np
import pytest
from signal_generators import generate_job_trace

import pfsa


@pytest.fixture(scope="module")
def normal():
    rng = np.random.default_rng(0)
    return [generate_job_trace(rng) for _ in range(30)]


@pytest.fixture(scope="module")
def detector(normal):
    return pfsa.AnomalyDetector(traces=True, contamination=0).fit(normal)


def list_ancestors(machine, row):
    return [] if row < 0 else [row, *list_ancestors(machine, machine.smoothing.parent[row])]


def find_reference_target(machine, row, code):
    """Follow the row's own edge, or else the most frequent one of the states below it."""
    edges = machine.edges
    candidates = [
        edge
        for edge in np.flatnonzero(edges.symbol == code)
        if row in list_ancestors(machine, edges.state[edge])
    ]
    return edges.target[max(candidates, key=lambda x: (edges.state[x] == row, machine.counts[x]))]


def test_event_surprisals_match_reference(detector, normal, rng):
    machine = detector.machine_
    labels = [*machine.alphabet, None]
    row_counts = defaultdict(Counter)
    for trace in normal:
        state = 0
        for code in map(labels.index, [*trace, None]):
            for row in list_ancestors(machine, state):
                row_counts[row][code] += 1
            state = find_reference_target(machine, state, code)

    trace = rng.choice(machine.alphabet, 200).tolist()
    expected = []
    state = 0
    for code in map(labels.index, [*trace, None]):
        unseen_bits = 0.0
        for row in list_ancestors(machine, state):
            counts = row_counts[row]
            if counts[code]:
                break
            unseen_bits = np.log2((counts.total() + 1) / (list(counts.values()).count(1) + 0.5))
        expected.append(max(unseen_bits, np.log2(counts.total() / counts[code])))
        state = find_reference_target(machine, row, code)
    np.testing.assert_allclose(detector.profile(trace), expected, atol=1e-12)


def test_mahalanobis_distances_match_reference(detector, rng):
    model = detector.detector_.model
    n_counts = len(model.precision)
    counts = rng.integers(3, size=(3, n_counts))
    rows = model.scorer.allocate_rows(3)
    rows[:, -n_counts:] = counts
    distances = np.einsum("ti,ij,tj->t", counts, model.precision, counts) / counts.sum(1)
    np.testing.assert_allclose(model.compute_statistics(rows)[:, 2], np.log2(1 + distances))
