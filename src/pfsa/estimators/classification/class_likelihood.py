"""The likelihood of a symbol sequence under a machine that is learned for each class.

Learned states and variable-length contexts capture dependence that no short n-gram shows. The
weight of the likelihoods is fitted on scores from machines that exclude the scored examples.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from pfsa._utils.arrays import Floats, Ints, as_readonly, sum_by_group
from pfsa._utils.progress import capture_messages, report_progress
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError
from pfsa.estimators.classification.augmentation import TrainingSet, assign_stratified_folds
from pfsa.estimators.classification.linear_model import fit_inverse_temperature
from pfsa.models.pfsa import PFSA
from pfsa.multichannel.examples import Channel, ChannelName, ChannelValues
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.symbol_table import SymbolTable
lazy from pfsa.learners.auto import learn

N_FOLDS = 3
MAX_MACHINES = 32  # Over all classes and channels.
MAX_STATES = 32
MIN_SYMBOLS_PER_LABEL = 50  # In a class of median size. With fewer, n-grams do as well.
MIN_GAIN_NATS = 3.0  # Of the held-out labels, over all folds.
WEIGHTS = (0.25, 0.5, 1, 2, 4, 8)  # Relative to the one that gives both scores equal deviation.

type ClassMachines = dict[ChannelName, list[PFSA]]  # For each channel, a machine for each class.


class ClassLikelihood(NamedTuple):
    """The machines, and the factor by which their log-likelihoods add to the class scores."""

    machines: ClassMachines
    weight: float = 0.0

    def compute_scores(
        self, channels: list[Channel], channel_values: list[ChannelValues]
    ) -> Floats | float:
        """Compute the term that is added to the score of each example and class."""
        scores: Floats | float = 0.0
        for channel, values in zip(channels, channel_values, strict=True):
            if channel.name in self.machines:
                scores += self.weight * _compute_log_likelihoods(
                    self.machines[channel.name], values
                )
        return scores

    def to_json(self) -> Json:
        return {
            "likelihood_weight": self.weight,
            "class_machines": [
                {"channel": name, "machines": [machine.to_json() for machine in machines]}
                for name, machines in self.machines.items()
            ],
        }

    @classmethod
    def from_json(cls, fields: Json, channels: list[Channel], n_classes: int) -> Self:
        symbol_tables = {channel.name: channel.symbol_table for channel in channels}
        machines = {
            entry["channel"]: list(map(PFSA.from_json, entry["machines"]))
            for entry in fields["class_machines"]
        }
        for name, class_machines in machines.items():
            if [x.symbol_table for x in class_machines] != [symbol_tables[name]] * n_classes:
                raise InputError(
                    f"`class_machines` does not match the classes or channel {name!r}."
                )
        return cls(machines, float(fields["likelihood_weight"]))


def fit_class_likelihood(
    channels: list[Channel], training_set: TrainingSet, shard: TrainingSet, ridge_scores: Floats
) -> tuple[ClassLikelihood, Floats]:
    """Learn the machines if they improve the held-out `ridge_scores` of `shard`.

    Return them, or an empty `ClassLikelihood`, with the held-out scores that result.
    """
    rejected = ClassLikelihood({}), ridge_scores
    n_classes = ridge_scores.shape[1]
    fold_ids = assign_stratified_folds(shard.class_indices, N_FOLDS)
    eligible = [
        channel
        for channel, values in zip(channels, shard.channel_values, strict=True)
        if _has_enough_symbols(channel, values, shard.class_indices, fold_ids, n_classes)
    ]
    if not 0 < len(eligible) * n_classes <= MAX_MACHINES:
        return rejected

    def learn_machines(examples: TrainingSet) -> ClassMachines:
        return {
            channel.name: _learn_class_machines(channel, values, examples.class_indices, n_classes)
            for channel, values in zip(channels, examples.channel_values, strict=True)
            if channel in eligible
        }

    log_likelihoods = np.zeros_like(ridge_scores)
    validation_indices = shard.find_validation_indices()
    for fold in range(N_FOLDS):
        report_progress("Learning a machine for each class", fold / (N_FOLDS + 1))
        is_held_out = fold_ids == fold
        likelihood = ClassLikelihood(learn_machines(shard.select(~is_held_out)), weight=1.0)
        held_out_values = shard.select(is_held_out).channel_values
        log_likelihoods[is_held_out] = likelihood.compute_scores(channels, held_out_values)
        scored = validation_indices[fold_ids[validation_indices] <= fold]
        weight, gain_nats = _fit_weight(
            ridge_scores[scored], log_likelihoods[scored], shard.class_indices[scored]
        )
        # Learning is slow, so a fold that does not give its part of the gain ends the attempt.
        if gain_nats < MIN_GAIN_NATS * ((fold + 1) / N_FOLDS) ** 2:
            return rejected
    likelihood = ClassLikelihood(learn_machines(training_set), weight)
    return likelihood, ridge_scores + weight * log_likelihoods


def _has_enough_symbols(
    channel: Channel, values: ChannelValues, class_indices: Ints, fold_ids: Ints, n_classes: int
) -> bool:
    """Return whether `channel` is categorical, and every fold has symbols of every class."""
    if not channel.symbol_table:
        return False
    keys = np.repeat(class_indices * N_FOLDS + fold_ids, values.lengths)[values.values >= 0]
    counts = np.bincount(keys, minlength=n_classes * N_FOLDS).reshape(n_classes, N_FOLDS)
    min_symbols = MIN_SYMBOLS_PER_LABEL * len(channel.symbol_table.alphabet)
    return bool(counts.all() and np.median(counts.sum(1)) >= min_symbols)


def _learn_class_machines(
    channel: Channel, values: ChannelValues, class_indices: Ints, n_classes: int
) -> list[PFSA]:
    symbol_table = channel.symbol_table
    assert symbol_table
    classes = (
        _encode_streams(symbol_table, values.select(class_indices == i)) for i in range(n_classes)
    )
    with capture_messages():
        return [learn(sequences, max_states=MAX_STATES) for sequences in classes]


def _encode_streams(symbol_table: SymbolTable, values: ChannelValues) -> EncodedSequences:
    """Join the examples as streams. An unseen label is missing, since no class has seen it."""
    is_known = (values.values >= 0) & (values.values < len(symbol_table.alphabet))
    codes = np.where(is_known, values.values, symbol_table.missing_code).astype(symbol_table.dtype)
    codes = np.insert(codes, values.lengths[:-1].cumsum(), symbol_table.missing_code)
    return EncodedSequences(as_readonly(codes), values.lengths, symbol_table)


def _compute_log_likelihoods(machines: list[PFSA], values: ChannelValues) -> Floats:
    """Compute each example's log-likelihoods, centred, and scaled to equal noise at any length."""
    sequences = _encode_streams(machines[0].symbol_table, values)
    n_examples = len(values.lengths)
    example_ids = np.repeat(np.arange(n_examples), values.lengths + 1)[:-1]
    surprisals = (np.nan_to_num(x.scorer.compute_surprisals(sequences)) for x in machines)
    losses = np.column_stack([sum_by_group(example_ids, x, n_examples) for x in surprisals])
    scaled: Floats = (losses.mean(1, keepdims=True) - losses) / np.sqrt(values.lengths + 1)[:, None]
    return scaled


def _fit_weight(
    ridge_scores: Floats, log_likelihoods: Floats, class_indices: Ints
) -> tuple[float, float]:
    """Find the best weight of `log_likelihoods`, and its reduction of the log loss in nats."""
    if not log_likelihoods.any():
        return 0.0, 0.0

    def compute_loss(weight: float) -> float:
        scores = ridge_scores + weight * log_likelihoods
        logits = fit_inverse_temperature(scores, class_indices) * scores
        return -float(log_softmax(logits, 1)[np.arange(len(logits)), class_indices].sum())

    unit = float(ridge_scores.std(1).mean() / log_likelihoods.std(1).mean())
    loss, weight = min((compute_loss(unit * x), unit * x) for x in WEIGHTS)
    return weight, compute_loss(0) - loss
