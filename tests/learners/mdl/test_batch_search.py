"""Growth by batches of moves, and the effort that the search spends."""

import numpy as np
from text_generators import encode_data, sample_unsegmented_text

import pfsa
from pfsa._utils.deadline import Deadline
from pfsa.learners.mdl.batch_search import grow_machine, iterate_smaller_machines
from pfsa.learners.mdl.budget import WorkBudget
from pfsa.learners.mdl.objective import MdlCandidate, MdlObjective, build_segmented_sample
from pfsa.learners.mdl.schedule import EXACT_WORK
from pfsa.learners.mdl.search import MdlSearch


def test_growth_finds_machine_without_restarts_and_merges_it_down():
    data = encode_data(pfsa.random_machine(12, 4).sample(40_000))
    sample = build_segmented_sample(data.codes, data.symbol_table)
    objective = MdlObjective(sample, 4, WorkBudget(np.inf, Deadline()))
    _, targets, counts = MdlCandidate.create_one_state(4)
    grown = grow_machine(objective, objective.evaluate_candidate(targets, counts), 64)
    assert grown.n_states == 12
    sizes = [machine.n_states for machine in iterate_smaller_machines(objective, grown, 1)]
    assert sizes == sorted(set(sizes), reverse=True)
    assert sizes[-1] == 1


def test_text_gets_little_restart_work():
    search = MdlSearch(encode_data(sample_unsegmented_text(4000)), None, 0, Deadline())
    search.run()
    assert search.schedule.consumed_work < EXACT_WORK.fixed / 5


def test_learn_finds_weak_parity():
    source = pfsa.PFSA([[0, 1], [1, 0]], [[0.51, 0.49], [0.49, 0.51]])
    assert pfsa.learn(source.sample(300_000)).transitions.tolist() == [[0, 1], [1, 0]]


def test_learn_finds_noisy_period(rng):
    clean = np.tile(rng.integers(2, size=100), 60)
    assert pfsa.learn(clean ^ (rng.random(len(clean)) < 0.1)).n_states == 100
