"""Define the methods of `PFSA` and `HMM` that answer questions about what follows a prefix."""

from itertools import islice
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError, check_boolean, check_integer
from pfsa.automata.sampling import (
    MAX_SAMPLED_SYMBOLS,
    create_rng,
    sample_paths,
    sample_stream,
    sample_traces,
)
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.lookup_tables import encode_prefix
from pfsa.models.online_scorer import OnlineScorer
from pfsa.sequences.symbol_table import Label, SymbolTable, as_label
from pfsa.stats.finite_horizon import MAX_HORIZON
lazy from pfsa.automata import queries
lazy from pfsa.automata.continuations import MAX_CONTINUATION_LENGTH, ContinuationSearch


class Continuation(NamedTuple):
    """A word that may follow a prefix.

    Attributes
    ----------
    symbols : list of labels
        The word. In a model of traces, one that is shorter than the horizon ends the trace.
    probability : float
        Its probability, given the prefix.
    """

    symbols: list[Label]
    probability: float


class QueryMixin(AutomatonModel):
    """Each query starts from the filter's belief after a prefix, and follows `automaton`."""

    def compute_reach_probability(
        self, symbol: Label | None, prefix: SequenceData = (), horizon: int | None = None
    ) -> float:
        """Compute the probability that a symbol occurs after a prefix.

        Parameters
        ----------
        symbol : label or None
            A symbol of `alphabet`. None is the end of a trace.
        prefix : sequence, optional
            The symbols observed so far.
        horizon : int, optional
            The number of steps within which it must occur. By default, until the trace ends.

        Returns
        -------
        float
            The probability.

        Raises
        ------
        InputError
            If `symbol` is unknown, or `prefix` is impossible in a model that is not smoothed.
        """
        passage = build_first_passage(self, symbol)
        beliefs = self._compute_belief_row(prefix)
        return float(passage.compute_probabilities(beliefs, check_horizon(horizon))[0])

    def compute_expected_counts(
        self, prefix: SequenceData = (), horizon: int | None = None
    ) -> Floats:
        """Compute the expected number of times that each symbol occurs after a prefix.

        Parameters
        ----------
        prefix : sequence, optional
            The symbols observed so far.
        horizon : int, optional
            The number of steps. By default, until the trace ends; a stream never ends.

        Returns
        -------
        ndarray of shape (n_columns,)
            The counts, which are infinite for a symbol that may recur forever. The columns follow
            `alphabet`; for traces, one more is the probability that the trace ends.
        """
        beliefs = self._compute_belief_row(prefix)
        end_code = self.symbol_table.end_code
        counts: Floats = queries.compute_expected_counts(
            self.automaton, end_code, beliefs, check_horizon(horizon)
        )[0]
        return counts

    def compute_first_passage_time(
        self, symbol: Label | None, prefix: SequenceData = (), *, conditional: bool = False
    ) -> float:
        """Compute the expected number of steps until a symbol occurs, that step included.

        Parameters
        ----------
        symbol : label or None
            A symbol of `alphabet`. None is the end of a trace.
        prefix : sequence, optional
            The symbols observed so far.
        conditional : bool, default False
            Whether to average over only the continuations that contain `symbol`.

        Returns
        -------
        float
            The number of steps. It is infinite if the symbol may never occur; with `conditional`,
            it is NaN if the symbol cannot occur.
        """
        passage = build_first_passage(self, symbol)
        beliefs = self._compute_belief_row(prefix)
        if check_boolean("conditional", conditional):
            return float(passage.compute_conditional_times(beliefs)[0])
        return float(passage.compute_times(beliefs)[0])

    def find_continuations(
        self, n: int = 5, prefix: SequenceData = (), horizon: int | None = None
    ) -> list[Continuation]:
        """Find the most probable continuations of a prefix.

        Parameters
        ----------
        n : int, default 5
            The maximum number of continuations.
        prefix : sequence, optional
            The symbols observed so far.
        horizon : int, optional
            The number of steps, from 1 to 1,000, which a model of streams requires. By default,
            until the trace ends.

        Returns
        -------
        list of Continuation
            The named tuples `(symbols, probability)`, the most probable first.

        Raises
        ------
        InputError
            If the search exceeds its limit, as it can for an HMM and a long `horizon`.
        """
        search = build_continuation_search(self, horizon)
        belief = self._compute_belief_row(prefix)
        return list_continuations(search, self.symbol_table, belief, check_integer("n", n, 1))

    def sample(
        self, n: int, seed: int | None = 0, prefix: SequenceData = ()
    ) -> Array | list[Array]:
        """Generate random data from the probabilities of `edges`, without smoothing.

        Parameters
        ----------
        n : int
            The number of symbols or, for a model of traces, of traces.
        seed : int or None, default 0
            The random seed. None gives a different sample on each call.
        prefix : sequence, optional
            The symbols that the sequence, or each trace, continues. The result omits them.

        Returns
        -------
        ndarray of shape (n,), or list of ndarray
            The labels of one sequence, or of each trace.
        """
        rng = create_rng(seed)
        codes = encode_prefix(self.symbol_table, prefix)
        if not self.traces:
            start = compute_belief(self, codes) if len(codes) else self.automaton.start
            return sample_stream(self.automaton._replace(start=start), self.symbol_table, n, rng)
        if len(codes):
            return sample_from_belief(self, compute_belief(self, codes), n, None, rng)
        is_end = self.edges.symbol == self.symbol_table.end_code
        end_rate = self.stationary()[self.edges.state[is_end]] @ self.edges.probability[is_end]
        return sample_traces(self.automaton, self.symbol_table, n, end_rate, rng)

    def _compute_belief_row(self, prefix: SequenceData) -> csr_array:
        return csr_array(compute_belief(self, encode_prefix(self.symbol_table, prefix))[None])


def compute_belief(model: AutomatonModel, codes: Array, name: str = "`prefix`") -> Floats:
    """Compute the state distribution after `codes`. An error calls them `name`."""
    online_scorer = OnlineScorer(model.symbol_table, model.scorer)
    is_impossible = np.isinf(online_scorer.update_codes(codes))
    if is_impossible.any():
        raise InputError(
            f"The model cannot generate {name}: the symbol at position {is_impossible.argmax():,}"
            " has probability 0."
        )
    return online_scorer.belief


def check_horizon(horizon: int | None) -> int | None:
    return None if horizon is None else check_integer("horizon", horizon, 0, MAX_HORIZON)


def build_first_passage(model: AutomatonModel, symbol: Label | None) -> queries.FirstPassage:
    """Prepare the queries on `symbol`, which must be in the alphabet or the end of a trace."""
    symbol_table = model.symbol_table
    label = as_label(symbol)
    code = symbol_table.end_code if label is None else symbol_table.label_to_code.get(label)
    if code is None or code >= symbol_table.n_events:
        raise InputError(f"The symbol {symbol!r} is not in the model's alphabet.")
    return queries.FirstPassage(model.automaton, symbol_table.end_code, code)


def build_continuation_search(model: AutomatonModel, horizon: int | None) -> ContinuationSearch:
    if horizon is not None:
        horizon = check_integer("horizon", horizon, 1, MAX_CONTINUATION_LENGTH)
    elif not model.traces:
        raise InputError(
            f"A stream never ends, so its continuations need {format_option('horizon')}."
        )
    return ContinuationSearch(model.automaton, model.symbol_table.end_code, horizon)


def list_continuations(
    search: ContinuationSearch, symbol_table: SymbolTable, belief: csr_array, count: int
) -> list[Continuation]:
    """List the `count` most probable continuations of the only row of `belief`."""
    alphabet = symbol_table.alphabet
    return [
        Continuation([alphabet[code] for code in codes if code < len(alphabet)], probability)
        for codes, probability in islice(search.iter_words(belief.indices, belief.data), count)
    ]


def sample_from_belief(
    model: AutomatonModel, belief: Floats, count: int, horizon: int | None, rng: np.random.Generator
) -> list[Array]:
    """Sample `count` continuations, each until its trace ends or for `horizon` steps."""
    symbol_table = model.symbol_table
    end_code = symbol_table.end_code
    if horizon is None:
        automaton = queries.restart_from_belief(model.automaton, end_code, belief)
        passage = queries.FirstPassage(automaton, end_code, end_code)
        (mean_length,) = passage.compute_times(csr_array(automaton.start[None]))
        return sample_traces(automaton, symbol_table, count, 1 / mean_length, rng)
    check_integer("horizon", horizon, 0, MAX_SAMPLED_SYMBOLS // count)
    states = rng.choice(len(belief), count, p=belief)
    codes = model.automaton.symbol[sample_paths(model.automaton, states, horizon, rng)]
    has_ended = np.logical_or.accumulate(codes == end_code, axis=1)
    return [symbol_table.labels[row[~mask]] for row, mask in zip(codes, has_ended, strict=True)]
