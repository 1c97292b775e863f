"""Count the transitions that the data takes in a table, and compute the log loss of counts."""

import numpy as np

from pfsa._utils.arrays import Floats, Ints, sum_by_group
from pfsa.automata.backoff import build_unigram_backoff, build_unsmoothed_model
from pfsa.automata.scorer import Scorer
from pfsa.sequences.encoded import EncodedSequences


def count_table_transitions(
    data: EncodedSequences, targets: Ints, probabilities: Floats, prior: Floats, depth: int = 0
) -> tuple[Ints, Ints]:
    """Count transitions from known states by [state, symbol], and paths as `Scorer.count_paths`.

    `prior` is the belief at the start of each stream, and `probabilities` update it. A transition
    of probability 0 is absent.
    """
    state, symbol = (indices.copy() for indices in probabilities.nonzero())
    backoff_model = build_unsmoothed_model(
        len(prior), state, symbol, probabilities[state, symbol], data.symbol_table.n_events
    )
    scorer = Scorer(prior, state, symbol, targets[state, symbol], backoff_model)
    edge_counts, path_counts = scorer.count_paths(data, depth)
    counts = np.zeros(targets.shape, np.int64)
    counts[state, symbol] = edge_counts
    return counts, path_counts


def compute_smoothed_losses(state: Ints, symbol: Ints, counts: Ints) -> tuple[float, float]:
    """Compute the in-sample and leave-one-out log loss, in nats, under unigram back-off."""
    if not len(counts):  # A machine may never synchronise on short sequences.
        return 0.0, 0.0
    backoff_model = build_unigram_backoff(
        int(state.max()) + 1, state, symbol, counts, int(symbol.max()) + 1
    )
    weight = backoff_model.weight[: len(counts)]
    escape = backoff_model.escape[state]  # Also the weight of one count.
    backoff_probability = escape * sum_by_group(symbol, counts)[symbol] / counts.sum()
    in_sample = weight + backoff_probability
    leave_one_out = (weight - escape + backoff_probability) / (1 - escape)
    in_sample_loss = -float((counts * np.log(in_sample)).sum())
    leave_one_out_loss = -float((counts * np.log(leave_one_out)).sum())
    return in_sample_loss, leave_one_out_loss
