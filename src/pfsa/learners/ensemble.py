"""Learn an ensemble whose experts are a small machine, context trees and, if it helps, an HMM.

The experts are first learned without the last fifth of the data, on which the mixture weights are
fitted. They are then refitted on all the data.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pfsa._inputs.dispatch import encode_for_learning
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.arrays import Floats
from pfsa._utils.deadline import Deadline
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info, report_progress
from pfsa._utils.validation import check_integer
from pfsa.automata.fixed_share import compute_fixed_share_loss
from pfsa.learners.context_tree.kneser_ney import (
    COARSE_FIT,
    PRECISE_FIT,
    StoppingRule,
    build_backoff_smoothing,
)
from pfsa.learners.context_tree.lbfgs import minimize_lbfgs
from pfsa.learners.context_tree.learner import refine_with_context_tree
from pfsa.learners.context_tree.tree import MAX_DEPTH, grow_context_tree
from pfsa.learners.duplicates import remove_duplicates
from pfsa.learners.hmm.challenger import HMMChallenger
from pfsa.learners.hmm.search import MAX_WORK
from pfsa.learners.initial_state import fit_start_state
from pfsa.learners.mdl.result import build_best_model
from pfsa.learners.mdl.search import MdlSearch
from pfsa.learners.model_selection import (
    HELD_OUT_FRACTION,
    refit_if_synchronized,
    try_split_held_out,
)
from pfsa.learners.one_state import fit_one_state_model
from pfsa.learners.periodic import find_cycle
from pfsa.models.context_trees import ContextTreeExpert
from pfsa.models.ensemble import Ensemble
from pfsa.models.hmm import HMM
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.subsampling import subsample_sequences
from pfsa.sequences.symbol_table import Label

MAX_CONTEXTS_PER_DEPTH = 1 << 18  # Rarer contexts are skipped.
LARGE_ALPHABET_STATES = 32  # The default `max_states` if the alphabet is too large to search.
INITIAL_SWITCH_PROBABILITY = 0.01
DUPLICATE_WEIGHT = 0.02  # Of the tree that is learned with the duplicates.
DUPLICATE_SWITCH_PROBABILITY = 0.001  # The maximum, in an ensemble with that tree.
L2_PENALTY = 0.5  # On the distance of the logits from their initial values.
FINITE_DIFFERENCE_STEP = 1e-5
MAX_LOGIT = 12
HMM_WORK_PER_CODE = 8e4  # In the unit of `WorkBudget`.
MIN_HMM_GAIN_NATS = 3.0  # On the held-out data.


class _TreeSpec(NamedTuple):
    is_state_conditioned: bool = False
    min_count: int = 1  # Occurrences of a context.
    max_depth: int = MAX_DEPTH
    recent_fraction: float = 1.0  # The final fraction of the data that it is learned from.
    stopping_rule: StoppingRule = COARSE_FIT


class _Mixture(NamedTuple):
    weights: Floats
    switch_probability: float
    loss_nats: float  # On the held-out data.


TREE_SPECS = (
    _TreeSpec(),
    _TreeSpec(is_state_conditioned=True, min_count=2),
    _TreeSpec(min_count=12, max_depth=8),  # This and the next two are robust to drift.
    _TreeSpec(max_depth=1),
    _TreeSpec(recent_fraction=0.25),
)


def learn_ensemble(
    data: SequenceData,
    *,
    traces: bool = False,
    alphabet: Iterable[Label] | None = None,
    bins: BinsLike | None = None,
    max_states: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
) -> Ensemble:
    """Learn a fixed-share mixture of a small machine, context trees and, if it helps, an HMM.

    It usually has a lower log loss than `learn`, but no single state diagram.

    Parameters
    ----------
    data : sequence, list of sequences, Dataset or path
        One or more sequences of symbols, or the result of `read` or `scan`.
    traces : bool, default False
        Whether each sequence is a complete trace, with a start state and an end event.
    alphabet : iterable of labels, optional
        The symbols, in column order. The default is the symbols in the data.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data: a number of equal-frequency bins, bin edges or a quantizer.
    max_states : int, optional
        The maximum number of states of the ensemble's machine, at least 1.
    seconds : float, optional
        The timeout in seconds. If it expires, the ensemble has fewer experts or uniform weights.
    seed : int, default 0
        The seed of the randomised search.

    Returns
    -------
    Ensemble
        The experts, their weights and the switch probability.

    Raises
    ------
    InputError
        If the data or an option is invalid.
    """
    if max_states is not None:
        max_states = check_integer("max_states", max_states, 1)
    seed = check_integer("seed", seed)
    deadline = Deadline.from_timeout(seconds)
    trees_deadline = deadline.scale_timeout(0.95)
    original = encode_for_learning(data, traces, alphabet, bins)
    sequences = remove_duplicates(original)
    sample = subsample_sequences(sequences)
    training, held_out = try_split_held_out(sample, HELD_OUT_FRACTION)
    # The held-out part of a subsample is so small that the machine may be learned from it too.
    is_sampled = len(sample) < len(sequences)
    training_machine = _learn_machine(
        sequences if is_sampled else training, max_states, seed, deadline.scale_timeout(0.4)
    )
    machine = (
        training_machine
        if is_sampled or held_out is None
        else refit_if_synchronized(training_machine, sample)
    )
    specs = [spec for spec in TREE_SPECS if machine.n_states > 1 or not spec.is_state_conditioned]
    trees = list(_iterate_tree_experts(sample, machine, specs, deadline.scale_timeout(0.7)))
    weights = np.full(len(trees) + 1, 1 / (len(trees) + 1))
    switch_probability = INITIAL_SWITCH_PROBABILITY
    timed_out = len(trees) < len(specs)
    hmm = None
    if held_out is not None:
        training_trees = list(
            _iterate_tree_experts(training, training_machine, specs[: len(trees)], trees_deadline)
        )
        if len(training_trees) == len(trees):
            ensemble = Ensemble(training_machine, training_trees, weights, switch_probability)
            probabilities = ensemble.stream().compute_expert_probabilities(held_out.codes)[:, 1:]
            mixture = _fit_mixture(probabilities, held_out)
            if sample.symbol_table.dtype is np.uint8 and not trees_deadline.is_expired():
                max_work = min(HMM_WORK_PER_CODE * len(sample), MAX_WORK)
                challenger = HMMChallenger(
                    sample, training, held_out, seed, max_work, trees_deadline
                )
                hmm, mixture = _try_adding_hmm(challenger, probabilities, mixture)
                timed_out |= challenger.timed_out
            weights = mixture.weights
            switch_probability = mixture.switch_probability
        timed_out |= len(training_trees) < len(trees)
    if sequences is not original:  # One more expert predicts further copies.
        for tree in _iterate_tree_experts(
            subsample_sequences(original),
            machine,
            [_TreeSpec(stopping_rule=PRECISE_FIT)],
            trees_deadline,
        ):
            trees.append(tree)
            weights = np.insert((1 - DUPLICATE_WEIGHT) * weights, len(trees), DUPLICATE_WEIGHT)
            # A copy is recognised only if its evidence can accumulate over many symbols.
            switch_probability = min(switch_probability, DUPLICATE_SWITCH_PROBABILITY)
    if timed_out:
        log_info(
            f"Learning reached the timeout ({format_option('seconds')})"
            " and returned the best ensemble so far."
        )
    return Ensemble(machine, trees, weights, switch_probability, hmm)


def _learn_machine(
    data: EncodedSequences, max_states: int | None, seed: int, deadline: Deadline
) -> PFSA:
    if (cycle := find_cycle(data, max_states)) is not None:
        return cycle
    if data.symbol_table.dtype is not np.uint8:
        return refine_with_context_tree(
            data,
            fit_one_state_model(subsample_sequences(data)),
            max_states or LARGE_ALPHABET_STATES,
            deadline,
        )
    search = MdlSearch(data, max_states, seed, deadline)
    search.run()
    return fit_start_state(build_best_model(search), data)


def _iterate_tree_experts(
    sample: EncodedSequences, machine: PFSA, specs: list[_TreeSpec], deadline: Deadline
) -> Iterator[ContextTreeExpert]:
    for spec in specs:
        if deadline.is_expired():
            return
        report_progress("Fitting the context tree")
        training = sample
        if spec.recent_fraction < 1:
            _, recent = try_split_held_out(sample, spec.recent_fraction)
            training = recent or sample
        root = machine if spec.is_state_conditioned else fit_one_state_model(training)
        min_count = spec.min_count + len(sample) // MAX_CONTEXTS_PER_DEPTH
        contexts = grow_context_tree(training, root, min_count, spec.max_depth)
        backoff_model = build_backoff_smoothing(
            contexts.rows, contexts.fit_smoothing(spec.stopping_rule)
        )
        yield ContextTreeExpert(
            backoff_model, contexts.target, contexts.start, spec.is_state_conditioned
        )


def _try_adding_hmm(
    challenger: HMMChallenger, probabilities: Floats, mixture: _Mixture
) -> tuple[HMM | None, _Mixture]:
    """Return an HMM and the mixture with it, or None and `mixture` if no HMM improves on that."""
    held_out = challenger.held_out
    if not challenger.search_against(mixture.loss_nats):
        return None, mixture
    fits = challenger.select_fits()
    surprisals = challenger.data.build_model(fits, {}).scorer.compute_surprisals(held_out)
    extended = _fit_mixture(np.column_stack([probabilities, np.exp2(-surprisals)]), held_out)
    if extended.loss_nats > mixture.loss_nats - MIN_HMM_GAIN_NATS:
        return None, mixture
    return challenger.refit_model(fits), extended


def _fit_mixture(probabilities: Floats, held_out: EncodedSequences) -> _Mixture:
    """Minimise the loss on `held_out`, given its `probabilities` by [position, expert]."""
    codes = held_out.codes
    symbol_table = held_out.symbol_table
    expert_probabilities = probabilities.copy()
    expert_probabilities[codes == symbol_table.missing_code] = 1.0
    is_reset = codes >= symbol_table.end_code
    initial_logits = np.append(np.zeros(probabilities.shape[1]), np.log(INITIAL_SWITCH_PROBABILITY))

    def constrain_logits(logits: Floats) -> tuple[Floats, float]:
        odds = np.exp(logits.clip(-MAX_LOGIT, MAX_LOGIT))
        return odds[:-1] / odds[:-1].sum(), float(odds[-1] / (1 + odds[-1]))

    def evaluate_logits(logits: Floats) -> _Mixture:
        prior, switch_probability = constrain_logits(logits)
        loss_nats = compute_fixed_share_loss(
            expert_probabilities, is_reset, prior, switch_probability, prior.copy()
        )
        return _Mixture(prior, switch_probability, loss_nats)

    def compute_loss(logits: Floats) -> float:
        penalty = L2_PENALTY * float(((logits - initial_logits) ** 2).sum()) / 2
        return evaluate_logits(logits).loss_nats + penalty

    def compute_loss_and_gradient(logits: Floats) -> tuple[float, Floats]:
        loss = compute_loss(logits)
        perturbed_losses = np.array(
            [
                compute_loss(logits + step)
                for step in FINITE_DIFFERENCE_STEP * np.eye(len(initial_logits))
            ]
        )
        return loss, (perturbed_losses - loss) / FINITE_DIFFERENCE_STEP

    return evaluate_logits(
        minimize_lbfgs(compute_loss_and_gradient, initial_logits, max_evaluations=25, min_gain=0.01)
    )
