"""Define a mixture: one unknown member of a known set of models.

The members are the components of one block-diagonal automaton, whose start distribution carries the
mixture weights. So every algorithm for one model with a hidden state also applies to a mixture.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Floats, Ints, as_readonly
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError, check_integer, check_list
from pfsa.automata.log_forward import LogSpaceFilter
from pfsa.automata.weighted import WeightedAutomaton, build_automaton
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.enumeration import enumerate_mealy_machines
from pfsa.models.lookup_tables import BINARY_SYMBOL_TABLE, encode_known_symbols
from pfsa.models.mealy import Mealy, build_uniform_input_automaton
from pfsa.sequences.symbol_table import Label, SymbolTable, sort_labels
from pfsa.stats.finite_horizon import MAX_HORIZON

MAX_MECHANISM_STATES = 4


class Mixture:
    """A source that draws one member at random, which then generates the whole sequence.

    Parameters
    ----------
    members : list of Mealy, PFSA, HMM or Mixture
        The candidate models. They must agree in `traces` and in their bins.
    weights : array-like of shape (n_members,), optional
        Non-negative prior weights, which are normalised. By default, uniform.

    Attributes
    ----------
    weights : ndarray of shape (n_members,)
        The prior probability of each member.
    """

    symbol_table: SymbolTable
    automaton: WeightedAutomaton
    weights: Floats
    _state_splits: Ints  # The row splits of the states of `automaton` by member.

    def __init__(
        self, members: Iterable[GenerativeModel], weights: ArrayLike | None = None
    ) -> None:
        models = check_list("members", members)
        if not models or not all(isinstance(model, GenerativeModel) for model in models):
            raise InputError(
                f"{format_option('members')} must be a non-empty list of Mealy machines, PFSAs,"
                " HMMs or mixtures."
            )
        self._members = models
        self.weights = _normalize_weights(weights, len(models))
        self.symbol_table = _merge_symbol_tables([model.symbol_table for model in models])
        self._state_splits = np.cumsum([0, *(model.automaton.n_states for model in models)])
        self.automaton = self._build_union_automaton()

    @property
    def members(self) -> Sequence[GenerativeModel]:
        """The candidate models, in the order of `weights`."""
        return self._members

    @property
    def alphabet(self) -> list[Label]:
        """The sorted union of the members' alphabets."""
        return list(self.symbol_table.alphabet)

    def posterior(self, seq: SequenceData) -> Floats:
        """Compute the posterior distribution over the members.

        Parameters
        ----------
        seq : sequence
            The symbols observed from the start.

        Returns
        -------
        ndarray of shape (n_members,)
            The probability that each member generated `seq`.

        Raises
        ------
        InputError
            If `seq` has probability 0 under the mixture.
        """
        return self.stream().update(seq)

    def stream(self) -> MixturePosterior:
        """Create an online posterior for one sequence that arrives in chunks.

        Returns
        -------
        MixturePosterior
            The posterior before any symbol.
        """
        return MixturePosterior(self.symbol_table, self.automaton, self._state_splits)

    def excess_bound(self, horizon: int) -> float:
        """Bound the increase in the Bayes error that is due to not knowing the member.

        Parameters
        ----------
        horizon : int
            The number of steps t over which the error rate is averaged.

        Returns
        -------
        float
            √(H / 2t), where H is the entropy of `weights` in nats: ln n for n equal weights.
        """
        n_steps = check_integer("horizon", horizon, 1, MAX_HORIZON)
        weights = self.weights[self.weights > 0]
        return float(np.sqrt(weights @ np.log(1 / weights) / (2 * n_steps)))

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return f"<Mixture of {len(self):,} machines>"

    def _build_union_automaton(self) -> WeightedAutomaton:
        label_to_code = self.symbol_table.label_to_code
        blocks = []
        offsets = self._state_splits[:-1]
        for member, weight, offset in zip(self._members, self.weights, offsets, strict=True):
            label_codes = [label_to_code[label] for label in member.symbol_table.alphabet]
            code_map = np.array([*label_codes, self.symbol_table.end_code])
            block = member.automaton
            blocks.append(
                (
                    weight * block.start,
                    block.state + offset,
                    code_map[block.symbol],
                    block.target + offset,
                    block.probability,
                )
            )
        start, state, symbol, target, probability = map(np.hstack, zip(*blocks, strict=True))
        n_events = self.symbol_table.n_events
        return build_automaton(start, state, symbol, target, probability, n_events)


GenerativeModel = Mealy | AutomatonModel | Mixture


class MixturePosterior:
    """The online posterior over the members of a mixture, which `Mixture.stream` returns.

    Parameters
    ----------
    symbol_table : SymbolTable
        The symbol table of the mixture.
    automaton : WeightedAutomaton
        The block-diagonal automaton of the mixture.
    state_splits : ndarray of int, of shape (n_members + 1,)
        The first state of each member, then the number of states.
    """

    def __init__(
        self, symbol_table: SymbolTable, automaton: WeightedAutomaton, state_splits: Ints
    ) -> None:
        self._symbol_table = symbol_table
        self._filter = LogSpaceFilter(automaton)
        self._state_splits = state_splits

    def update(self, chunk: SequenceData) -> Floats:
        """Consume the next symbols.

        Parameters
        ----------
        chunk : sequence
            The next symbols. It may be empty.

        Returns
        -------
        ndarray of shape (n_members,)
            The posterior probability of each member, given all symbols so far.

        Raises
        ------
        InputError
            If the symbols have probability 0 under the mixture. The posterior is then unchanged.
        """
        self._filter.observe_codes(encode_known_symbols(self._symbol_table, chunk))
        return np.add.reduceat(self._filter.compute_state_distribution(), self._state_splits[:-1])

    @property
    def log_evidence(self) -> float:
        """The base-2 logarithm of the marginal likelihood of all symbols so far."""
        return self._filter.compute_log_probability()


def all_mechanisms(m: int) -> Mixture:
    """Build the uniform mixture of all binary Mealy tables of one size.

    Parameters
    ----------
    m : int
        The number of states, from 1 to 4.

    Returns
    -------
    Mixture
        The (2m)^2m tables. Bisimilar tables are merged into one minimal member, whose weight is
        the sum of theirs.
    """
    return _get_enumerated_mixture(check_integer("m", m, 1, MAX_MECHANISM_STATES))


class _EnumeratedMixture(Mixture):
    """A mixture that is built from arrays. Its many `members` are created only on access."""

    def __init__(self, n_states: int) -> None:
        tables = enumerate_mealy_machines(n_states)
        self._tables = tables
        self.symbol_table = BINARY_SYMBOL_TABLE
        self.weights = as_readonly(tables.counts / tables.counts.sum())
        self._state_splits = np.append(0, tables.sizes.cumsum())
        offsets = self._state_splits[:-1]
        start = np.zeros(tables.sizes.sum())
        start[offsets] = self.weights
        targets = tables.next_state + offsets[:, None, None]
        is_used = np.arange(n_states) < tables.sizes[:, None]
        self.automaton = build_uniform_input_automaton(
            start, targets[is_used], tables.output[is_used]
        )

    @cached_property
    def members(self) -> Sequence[GenerativeModel]:
        tables = self._tables
        rows = zip(tables.next_state, tables.output, tables.sizes, strict=True)
        return [Mealy(next_state[:size], output[:size]) for next_state, output, size in rows]


_get_enumerated_mixture = cache(_EnumeratedMixture)


def _normalize_weights(weights: ArrayLike | None, n_members: int) -> Floats:
    try:
        values = np.ones(n_members) if weights is None else np.array(weights, np.float64)
    except TypeError, ValueError, OverflowError:
        values = np.empty(0)
    if values.shape != (n_members,) or values.min() < 0 or not 0 < values.sum() < np.inf:
        raise InputError(
            f"{format_option('weights')} must contain one non-negative number per member, with a"
            " positive, finite sum."
        )
    return as_readonly(values / values.sum())


def _merge_symbol_tables(symbol_tables: list[SymbolTable]) -> SymbolTable:
    first = symbol_tables[0]
    if any(table.traces != first.traces or table.bins != first.bins for table in symbol_tables):
        raise InputError(
            f"All {format_option('members')} must have the same bins, and be all models of traces"
            " or all models of streams."
        )
    labels = sort_labels(label for table in symbol_tables for label in table.alphabet)
    return replace(first, alphabet=labels)
