"""Test quickly whether an HMM is both smaller and better than a learned deterministic machine."""

import math
from typing import NamedTuple

import numpy as np

from pfsa._utils.deadline import Deadline
from pfsa._utils.progress import capture_messages
from pfsa.learners.auto import learn
from pfsa.learners.duplicates import remove_duplicates
from pfsa.learners.model_selection import HELD_OUT_FRACTION, try_split_held_out
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.subsampling import subsample_sequences
lazy from pfsa.learners.hmm.challenger import HMMChallenger

MIN_MACHINE_STATES = 8  # A smaller machine is easy to read, and is not worth the time of a search.
MAX_SAMPLE_SIZE = 1 << 17
MAX_WORK = 1e9
MIN_Z_SCORE = 2.0  # Of the paired differences in surprisal.


class HMMAdvantage(NamedTuple):
    """An HMM's size, and the held-out bits per symbol of it and of the machine."""

    n_states: int
    log_loss: float
    machine_log_loss: float

    def __str__(self) -> str:
        return (
            f"A hidden Markov model of {self.n_states} states is smaller than the machine and"
            f" predicts held-out data better: {self.log_loss:.3f} bits per symbol against"
            f" {self.machine_log_loss:.3f}."
        )


def find_hmm_advantage(machine: PFSA, data: EncodedSequences, seed: int = 0) -> HMMAdvantage | None:
    """Return the advantage of a smaller HMM over `machine`, if `learn` fitted that on `data`.

    The search is short, so None does not prove that there is no such HMM.
    """
    is_learned = machine.origin.get("method") == "auto"
    if (
        not is_learned
        or machine.n_states < MIN_MACHINE_STATES
        or data.symbol_table.dtype is not np.uint8
    ):
        return None
    with capture_messages():
        sample = remove_duplicates(subsample_sequences(data, MAX_SAMPLE_SIZE))
        training, held_out = try_split_held_out(sample, HELD_OUT_FRACTION)
        if held_out is None:
            return None
        challenger = HMMChallenger(
            sample, training, held_out, seed, MAX_WORK, Deadline(), machine.n_states - 1
        )
        machine_surprisals = machine.scorer.compute_surprisals(held_out)
        if not challenger.search_against(math.log(2) * np.nansum(machine_surprisals)):
            return None
        # The machine has seen the held-out data, which matters unless that is a small part.
        if len(data) <= 2 * MAX_SAMPLE_SIZE:
            machine_surprisals = learn(training, seed=seed).scorer.compute_surprisals(held_out)
        hmm = challenger.data.build_model([challenger.finish_best_fit()], {})
    surprisals = hmm.scorer.compute_surprisals(held_out)
    gains = np.nan_to_num(machine_surprisals - surprisals)
    if gains.sum() <= MIN_Z_SCORE * np.linalg.norm(gains):
        return None
    return HMMAdvantage(
        hmm.n_states, float(np.nanmean(surprisals)), float(np.nanmean(machine_surprisals))
    )
