"""Compare a model's learning method with Markov chains on held-out data.

A model's structure depends on all of its training data, so its score on a part of that data would
be optimistic. The model is therefore learned again, by the same method, from the training split.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats, as_readonly
from pfsa._utils.progress import capture_messages, report_progress
from pfsa._utils.validation import InputError
from pfsa.learners.dmarkov import dmarkov
from pfsa.learners.model_selection import search_markov_orders, split_held_out
from pfsa.learners.registry import LEARNERS
from pfsa.models.hmm import HMM
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.repeated import shuffle_copies

N_BLOCKS = 20
T_CRITICAL = 2.09  # Two-sided 95% quantile of Student's t for N_BLOCKS blocks.
MIN_MARGIN_BITS = 5e-4  # Per symbol.


class HeldOutScore(NamedTuple):
    n_states: int
    log_loss: float  # In bits per held-out symbol.
    block_losses: Floats  # Each block's contribution to `log_loss`.


class BaselineComparison(NamedTuple):
    model_score: HeldOutScore
    chain_scores: list[HeldOutScore]  # By order.
    is_relearned: bool  # False if the supplied model was scored unchanged.
    timed_out: bool

    @property
    def best_order(self) -> int:
        return int(np.argmin([chain.log_loss for chain in self.chain_scores]))

    @property
    def gain_sign(self) -> int:
        """1 if the model is significantly better than the best chain, -1 if worse, else 0."""
        return compute_gain_sign(self.model_score, self.chain_scores[self.best_order])


def compute_gain_sign(score: HeldOutScore, baseline: HeldOutScore) -> int:
    """Return 1 if `score` is significantly better than `baseline`, -1 if worse, else 0."""
    gains = baseline.block_losses - score.block_losses
    if not np.isfinite(gains).all():
        return -1
    margin = max(T_CRITICAL * gains.std(ddof=1) * np.sqrt(len(gains)), MIN_MARGIN_BITS)
    return int(np.sign(gains.sum())) if abs(gains.sum()) > margin else 0


def compare_with_markov_chains(
    model: PFSA | HMM, data: EncodedSequences, options: Mapping[str, object]
) -> BaselineComparison:
    """Score the method of `model` and Markov chains. `options` override those in its origin."""
    # Learners reject labels outside the alphabet, so those become gaps.
    codes = as_readonly(data.codes.clip(max=data.symbol_table.missing_code))
    training, held_out = split_held_out(shuffle_copies(replace(data, codes=codes)))
    if np.count_nonzero(held_out.codes != data.symbol_table.missing_code) < N_BLOCKS:
        raise InputError(f"The data is too short to hold out {N_BLOCKS} symbols.")
    report_progress("Learning from the training split")
    _, chain_scores = search_markov_orders(
        fit_order=lambda order: _score_held_out(dmarkov(training, order), held_out),
        get_loss=lambda score: score.log_loss,
    )
    if (method := model.origin.get("method")) not in LEARNERS:
        return BaselineComparison(
            model_score=_score_held_out(model, held_out),
            chain_scores=chain_scores,
            is_relearned=False,
            timed_out=False,
        )
    spec = LEARNERS[method]
    merged_options = {**model.origin, **options}
    if model.origin.get("ended_by") == "max_states":
        merged_options["max_states"] = merged_options.get("max_states") or model.n_states
    arguments = {name: value for name, value in merged_options.items() if name in spec.options}
    with capture_messages():  # They would be mistaken for messages about `model`.
        relearned = spec.load_learner()(training, **arguments)
    assert isinstance(relearned, PFSA | HMM)  # Neither records the method "ensemble".
    return BaselineComparison(
        model_score=_score_held_out(relearned, held_out),
        chain_scores=chain_scores,
        is_relearned=True,
        timed_out=relearned.origin.get("ended_by") == "seconds",
    )


def _score_held_out(model: PFSA | HMM, data: EncodedSequences) -> HeldOutScore:
    surprisals = model.scorer.compute_surprisals(data)
    surprisals = surprisals[~np.isnan(surprisals)]
    block_losses = np.array([block.sum() for block in np.array_split(surprisals, N_BLOCKS)]) / len(
        surprisals
    )
    return HeldOutScore(model.n_states, float(block_losses.sum()), block_losses)
