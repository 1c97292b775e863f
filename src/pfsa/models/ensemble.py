"""Mix a `PFSA`, context trees and an `HMM` by the fixed-share algorithm."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from pfsa._inputs.dispatch import encode_for_scoring
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.formatting import format_count
from pfsa._utils.serialization import Json, Serializable, parse_array
from pfsa._utils.validation import InputError, check_integer
from pfsa.automata.fixed_share import Experts
from pfsa.automata.sampling import MAX_SAMPLED_SYMBOLS, collect_traces, create_rng
from pfsa.models.context_trees import ContextTreeExpert, build_experts
from pfsa.models.ensemble_scorer import (
    BATCH_SIZE,
    EnsembleOnlineScorer,
)
from pfsa.models.hmm import HMM
from pfsa.models.lookup_tables import encode_prefix
from pfsa.models.pfsa import PFSA
from pfsa.models.provenance import Provenance
from pfsa.sequences.encoded import Chunk, EncodedSequences
from pfsa.sequences.symbol_table import Label

N_MONTE_CARLO_PATHS = 2000  # The continuations that a multi-step forecast averages.
MAX_FORECAST_STEPS = 1000
WEIGHT_SUM_TOLERANCE = 1e-9


class Ensemble(Serializable):
    """A small `PFSA`, context trees and possibly an `HMM`, weighted by their recent log loss.

    `learn_ensemble` creates one. Scoring does not modify it: the weights are reset at the start of
    every sequence. All scores are in bits.

    Parameters
    ----------
    machine : PFSA
        The first expert.
    trees : sequence of ContextTreeExpert
        The next experts.
    weights : ndarray of shape (n_experts,)
        The prior weight of each expert.
    switch : float
        The probability, after each symbol, that the active expert is redrawn from `weights`.
    hmm : HMM, optional
        The last expert.

    Attributes
    ----------
    machine : PFSA
        The first expert.
    hmm : HMM or None
        The last expert, if hidden states improve the forecasts.
    weights : ndarray of shape (n_experts,)
        The weight of each expert at the start of a sequence.
    traces : bool
        Whether sequences have a start and an end.
    origin : dict
        How the model was obtained.

    References
    ----------
    M. Herbster and M. K. Warmuth, "Tracking the best expert", Machine Learning 32, 1998.
    """

    def __init__(
        self,
        machine: PFSA,
        trees: Sequence[ContextTreeExpert],
        weights: Floats,
        switch: float,
        hmm: HMM | None = None,
    ) -> None:
        self.machine = machine
        self.trees = list(trees)
        self.hmm = hmm
        self.weights = weights
        self.switch = switch
        self.symbol_table = machine.symbol_table
        self.traces = machine.traces
        self.origin: Provenance = {"method": "ensemble"}

    @property
    def alphabet(self) -> list[Label]:
        """The sorted labels. Column i of every forecast is `alphabet[i]`."""
        return self.machine.alphabet

    def log_loss(self, data: SequenceData) -> float:
        """Compute the mean surprisal of the data.

        Parameters
        ----------
        data : sequence, list of sequences, Dataset or path
            The data to score.

        Returns
        -------
        float
            Bits per symbol. The end of a trace counts as a symbol, and a missing value does not.

        Raises
        ------
        InputError
            If `data` contains no symbols.
        """
        total_bits = 0.0
        n_scored = 0
        for surprisals in self._iterate_surprisals(encode_for_scoring(self.symbol_table, data)):
            total_bits += np.nansum(surprisals)
            n_scored += int(np.count_nonzero(~np.isnan(surprisals)))
        if not n_scored:
            raise InputError("The data contains no symbols.")
        return float(total_bits / n_scored)

    def surprise(self, seq: SequenceData) -> Floats:
        """Compute the surprisal of each symbol, given the symbols before it.

        Parameters
        ----------
        seq : sequence
            One sequence.

        Returns
        -------
        ndarray of shape (len(seq),)
            The surprisals in bits, with NaN at a missing value. For a trace, one more entry holds
            the surprisal of its end.
        """
        data = encode_for_scoring(self.symbol_table, seq, single=True)
        return np.concatenate([np.empty(0), *self._iterate_surprisals(data)])

    def predict_proba(self, seq: SequenceData) -> Floats:
        """Compute the predictive distribution at each position, and after the last.

        Parameters
        ----------
        seq : sequence
            One sequence, or the prefix of a trace.

        Returns
        -------
        ndarray of shape (len(seq) + 1, n_columns)
            Row i is the distribution of position i, given `seq[:i]`. The columns follow
            `alphabet`; for traces, one more column is the end.
        """
        return self.stream().forecast_codes(encode_prefix(self.symbol_table, seq))

    def forecast(self, seq: SequenceData, steps: int = 1) -> Floats:
        """Compute the marginal distribution of each of the symbols that follow a sequence.

        The first step is exact. Later steps are the mean over 2,000 simulated continuations, drawn
        with a fixed seed.

        Parameters
        ----------
        seq : sequence
            The symbols observed so far.
        steps : int, default 1
            The number of symbols to forecast, from 1 to 1,000.

        Returns
        -------
        ndarray of shape (steps, n_columns)
            One distribution per step. The columns follow `alphabet`; for traces, one more column
            is the probability that the trace has ended by that step.
        """
        steps = check_integer("steps", steps, 1, MAX_FORECAST_STEPS)
        n_events = self.symbol_table.n_events
        end_code = self.symbol_table.end_code
        forecast_sum = np.zeros((steps, n_events))
        scorer = self.stream()
        scorer.update_codes(encode_prefix(self.symbol_table, seq))
        rng = np.random.default_rng(0)
        n_paths = N_MONTE_CARLO_PATHS if steps > 1 else 1
        for _ in range(n_paths):
            forecasts = np.zeros_like(forecast_sum)
            codes = scorer.copy().sample_codes(steps - 1, rng, forecasts)
            end_indices = np.flatnonzero(codes == end_code)
            if len(end_indices):
                forecasts[end_indices[0] + 1 :] = np.eye(1, n_events, end_code)
            forecast_sum += forecasts
        return forecast_sum / n_paths

    def stream(self) -> EnsembleOnlineScorer:
        """Create an online scorer for one sequence that arrives in chunks.

        Returns
        -------
        EnsembleOnlineScorer
            A scorer at the start of a sequence.
        """
        return EnsembleOnlineScorer(self.machine, self.hmm, self._experts)

    def sample(self, n: int, seed: int | None = 0) -> Array | list[Array]:
        """Generate random data from the model.

        Parameters
        ----------
        n : int
            The number of symbols or, for a model of traces, of traces.
        seed : int or None, default 0
            The random seed. None gives a different sample on each call.

        Returns
        -------
        ndarray of shape (n,), or list of ndarray
            The labels of one sequence, or of each trace.
        """
        rng = create_rng(seed)
        n = check_integer("n", n, 0, MAX_SAMPLED_SYMBOLS)
        if self.traces:
            return collect_traces(self._sample_trace_batches(rng), self.symbol_table, n)
        scorer = self.stream()
        labels = np.empty(n, self.symbol_table.labels.dtype)
        for start in range(0, n, BATCH_SIZE):
            codes = scorer.sample_codes(min(BATCH_SIZE, n - start), rng)
            labels[start : start + BATCH_SIZE] = self.symbol_table.labels.take(codes, mode="clip")
        return labels

    def to_json(self) -> Json:
        return {
            "machine": self.machine.to_json(),
            "trees": [tree.to_json() for tree in self.trees],
            "hmm": None if self.hmm is None else self.hmm.to_json(),
            "weights": self.weights.tolist(),
            "switch": self.switch,
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        machine = PFSA.from_json(fields["machine"])
        trees = [ContextTreeExpert.from_json(tree, machine) for tree in fields["trees"]]
        hmm = None if fields["hmm"] is None else HMM.from_json(fields["hmm"])
        if hmm is not None and (hmm.symbol_table != machine.symbol_table or hmm.counts is None):
            raise InputError('The field "hmm" must be a learned model of the symbols of "machine".')
        weights = parse_array(fields["weights"], float)
        switch_probability = float(fields["switch"])
        is_valid = (
            len(weights) == 1 + len(trees) + (hmm is not None)
            and weights.min() > 0
            and abs(weights.sum() - 1) < WEIGHT_SUM_TOLERANCE
            and 0 < switch_probability <= 1
        )
        if not is_valid:
            raise InputError(
                'The field "weights" must be a positive probability distribution over the experts,'
                ' and "switch" a positive probability.'
            )
        return cls(machine, trees, weights, switch_probability, hmm)

    @classmethod
    def _migrate_version_1(cls, fields: Json) -> Json:
        return fields | {"hmm": None}

    def __repr__(self) -> str:
        descriptions = [f"a machine of {format_count(self.machine.n_states, 'state')}"]
        for tree in self.trees:
            condition = " conditioned on the state" if tree.is_state_conditioned else ""
            descriptions.append(format_count(tree.n_rows - 1, "context") + condition)
        if self.hmm is not None:
            descriptions.append(f"an HMM of {format_count(self.hmm.n_states, 'state')}")
        kind = "traces" if self.traces else "a stream"
        lines = [f"Ensemble of {kind}, with {format_count(len(self.alphabet), 'symbol')}"]
        for weight, description in zip(self.weights, descriptions, strict=True):
            lines.append(f"  {weight:4.0%} {description}")
        return "\n".join(lines)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.machine, self.trees, self.weights, self.switch, self.hmm)

    @cached_property
    def _experts(self) -> Experts:
        return build_experts(self.machine, self.trees, self.hmm, self.weights, self.switch)

    def _sample_trace_batches(self, rng: np.random.Generator) -> Iterator[Ints]:
        scorer = self.stream()
        for _ in range(MAX_SAMPLED_SYMBOLS // BATCH_SIZE + 1):
            yield scorer.sample_codes(BATCH_SIZE, rng)
        raise InputError(f"The sampled traces exceed the limit of {MAX_SAMPLED_SYMBOLS:,} symbols.")

    def _iterate_surprisals(self, data: EncodedSequences) -> Iterator[Floats]:
        """Yield the surprisals of each chunk of `data`."""
        return map(self.stream().update_codes, data.map_chunks(_strip_overlap))


def _strip_overlap(chunk: Chunk) -> Array:
    return chunk.codes[chunk.overlap :]
