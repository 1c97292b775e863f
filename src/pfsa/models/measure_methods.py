"""Define the methods of `PFSA` for information measures, intervals and goodness of fit."""

import warnings
from collections.abc import Hashable, Iterable

import numpy as np

from pfsa._inputs.dispatch import censor_input, encode_for_scoring
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError, check_integer, check_open_probability
from pfsa.automata.minimization import (
    CausalStates,
    find_causal_states,
    find_occupied_recurrent_classes,
)
from pfsa.models.pfsa_base import PFSABase
from pfsa.sequences.symbol_table import Label
lazy from pfsa.measures.confidence import (
    compute_clustered_interval_tables,
    compute_entropy_rate_interval,
    compute_interval_tables,
)
lazy from pfsa.measures.entropy import (
    EntropyBounds,
    bound_block_entropies,
    bound_crypticity,
    bound_excess_entropy,
    compute_entropy_rate,
    compute_statistical_complexity,
)
lazy from pfsa.measures.goodness_of_fit import GoodnessOfFitResult, run_goodness_of_fit_test
lazy from pfsa.measures.subject_counts import SubjectCounts, factorize_names
lazy from pfsa.measures.synchronization import find_markov_order, find_synchronizing_word
lazy from pfsa.measures.word_probability import compute_word_distribution, compute_word_probability

MAX_EFFORT = 30
MAX_BLOCK_LENGTH = 100_000
MAX_WORD_LENGTH = 1000


class MeasuresMixin(PFSABase):
    """Each method validates its arguments and calls a function of `pfsa.measures`."""

    def entropy_rate(self) -> float:
        """Compute the entropy rate: the mean surprisal under the stationary distribution.

        Returns
        -------
        float
            Bits per symbol. The end of a trace counts as a symbol.
        """
        return compute_entropy_rate(self.edges, self.stationary())

    def statistical_complexity(self) -> float:
        """Compute the statistical complexity: the entropy of the states of the minimal model.

        Returns
        -------
        float
            The information that the process stores, in bits.
        """
        return compute_statistical_complexity(self._find_causal_states())

    def excess_entropy_bounds(self, effort: int = 1) -> EntropyBounds:
        """Compute rigorous bounds on the excess entropy.

        Parameters
        ----------
        effort : int, default 1
            From 0 to 30. A larger value takes longer and can give tighter bounds.

        Returns
        -------
        EntropyBounds
            The named tuple `(low, high)`, in bits.
        """
        effort = check_integer("effort", effort, 0, MAX_EFFORT)
        return bound_excess_entropy(self._find_causal_states(), effort)

    def excess_entropy(self) -> float:
        """Compute the excess entropy: the mutual information between the past and the future.

        Returns
        -------
        float
            The midpoint of `excess_entropy_bounds()`, in bits.

        Warns
        -----
        UserWarning
            If the error may exceed 0.0001 bits. The message gives both bounds.
        """
        bounds = self.excess_entropy_bounds()
        _warn_if_loose("The excess entropy", bounds)
        return bounds.midpoint

    def crypticity(self) -> float:
        """Compute the crypticity: the statistical complexity minus the excess entropy.

        Returns
        -------
        float
            The crypticity in bits.

        Warns
        -----
        UserWarning
            If the error may exceed 0.0001 bits. The message gives both bounds.
        """
        bounds = bound_crypticity(self._find_causal_states())
        _warn_if_loose("The crypticity", bounds)
        return bounds.midpoint

    def block_entropies(self, length: int) -> Floats:
        """Compute the block entropies of the stationary process.

        Parameters
        ----------
        length : int
            The maximum block length, from 0 to 100,000.

        Returns
        -------
        ndarray of shape (length + 1,)
            Entry i is the entropy of the words of i symbols, in bits.

        Warns
        -----
        UserWarning
            If the error of the last entry may exceed 0.0001 bits. The message gives both bounds.
        """
        length = check_integer("length", length, 0, MAX_BLOCK_LENGTH)
        blocks = bound_block_entropies(self._find_causal_states(), self.entropy_rate(), length)
        _warn_if_loose("The last block entropy", blocks[-1])
        return np.array([bounds.midpoint for bounds in blocks])

    def markov_order(self) -> float:
        """Find the Markov order: the number of past symbols that always determines the forecast.

        Returns
        -------
        int or float
            The order, or `math.inf` if no finite number suffices.

        Raises
        ------
        InputError
            If the search exhausts its budget. The message gives a lower bound.
        """
        result = find_markov_order(self.edges, self.stationary())
        if not result.is_exact:
            raise InputError(
                f"The Markov order is at least {result.value}; the model is too large to compute it"
                " exactly."
            )
        return result.value

    def synchronising_word(self) -> tuple[Label | None, ...] | None:
        """Find a shortest word after which the state is known.

        Returns
        -------
        tuple of labels, or None
            The word, or None if no such word exists. None within a word is the end of a trace.

        Raises
        ------
        InputError
            If the search exhausts its budget without an answer.

        Warns
        -----
        UserWarning
            If the search was pruned, so that a shorter word may exist.
        """
        word, is_exact = find_synchronizing_word(self.automaton, self.stationary())
        if word is None and not is_exact:
            raise InputError("The model is too large to determine if it has a synchronising word.")
        if not is_exact:
            warnings.warn("A shorter synchronising word may exist.", UserWarning, stacklevel=2)
        labels = [*self.alphabet, None]
        return None if word is None else tuple(labels[code] for code in word)

    def is_irreducible(self) -> bool:
        """Test whether every state is reachable from every other.

        Returns
        -------
        bool
            True if the states form one recurrent class.
        """
        recurrent_classes = find_occupied_recurrent_classes(self.automaton, self.stationary())
        return len(recurrent_classes[0]) == self.n_states

    def word_probability(self, word: Iterable[Label | None]) -> float:
        """Compute the probability that a sequence begins with a word.

        Parameters
        ----------
        word : sequence of labels
            The prefix. For a model of traces, a final None is the end of the trace.

        Returns
        -------
        float
            The probability, without smoothing.
        """
        return compute_word_probability(self.automaton, self.symbol_table.encode_word(word))

    def word_probabilities(self, length: int) -> dict[tuple[Label | None, ...], float]:
        """Compute the distribution of the first symbols of a sequence.

        Parameters
        ----------
        length : int
            The number of symbols, from 0 to 1,000.

        Returns
        -------
        dict of tuple to float
            The probability of each possible word, in lexicographic order. A trace that ends
            earlier gives a shorter word whose last element is None.

        Raises
        ------
        InputError
            If there are too many words to enumerate.
        """
        length = check_integer("length", length, 0, MAX_WORD_LENGTH)
        return compute_word_distribution(self.automaton, self.symbol_table, length)

    def intervals(
        self,
        level: float = 0.95,
        data: SequenceData | None = None,
        subjects: Iterable[Hashable] | None = None,
    ) -> tuple[Floats, Floats]:
        """Compute a Wilson confidence interval for each transition probability.

        The intervals are conditional on the structure of the model.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level, strictly between 0 and 1.
        data : list of sequences, Dataset or path, optional
            Compute the intervals from these sequences, by a jackknife in which each is one
            independent unit. They are wider if the sequences are heterogeneous. By default, use
            the model's `counts` and treat each symbol as an independent trial.
        subjects : sequence of hashable, optional
            The subject of each sequence of `data`. All sequences of a subject are one unit.

        Returns
        -------
        low : ndarray of the shape of `probabilities`
            The lower limits.
        high : ndarray of the shape of `probabilities`
            The upper limits.

        Raises
        ------
        InputError
            If there are neither `counts` nor `data`, or `data` has fewer than two units.
        """
        level = check_open_probability("level", level)
        n_events = self.symbol_table.n_events
        if data is None:
            if subjects is not None:
                raise InputError(f"{format_option('subjects')} requires {format_option('data')}.")
            return compute_interval_tables(self.edges, self._get_counts(), n_events, level)
        sequences = encode_for_scoring(self.symbol_table, censor_input(data)).load_into_memory()
        n_sequences = sequences.n_sequences
        subjects = range(n_sequences) if subjects is None else subjects
        names, subject_indices = factorize_names("subjects", subjects, n_sequences)
        if len(names) < 2:
            raise InputError(
                f"{format_option('data')} must contain at least two sequences, from different"
                " subjects."
            )
        subject_counts = SubjectCounts(self.edges, self.scorer, sequences, subject_indices)
        return compute_clustered_interval_tables(self.edges, subject_counts, n_events, level)

    def entropy_rate_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Compute a confidence interval for the entropy rate, by the delta method.

        The interval is conditional on the structure of the model. It corrects for the downward
        bias of relative frequencies, and its upper limit allows for unobserved transitions.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level, strictly between 0 and 1.

        Returns
        -------
        low : float
            The lower limit, in bits per symbol.
        high : float
            The upper limit, in bits per symbol.

        Raises
        ------
        InputError
            If the model has no `counts`.
        """
        counts = self._get_counts()
        level = check_open_probability("level", level)
        return compute_entropy_rate_interval(
            self.edges, counts, self.stationary(), self.symbol_table, level
        )

    def check(self, data: SequenceData) -> GoodnessOfFitResult:
        """Run a goodness-of-fit test.

        It tests the transition probabilities, and whether the next symbol depends on up to ten
        previous symbols given the state. The p-value is corrected for the number of tests.

        Parameters
        ----------
        data : sequence, list of sequences, Dataset or path
            The data to test against. It is loaded into memory.

        Returns
        -------
        GoodnessOfFitResult
            The p-value, and the state, history and symbol with the worst fit.

        Raises
        ------
        InputError
            If `data` is too short to determine the state at any position.
        """
        sequences = encode_for_scoring(self.symbol_table, censor_input(data)).load_into_memory()
        return run_goodness_of_fit_test(self.edges, self.counts, self.scorer, sequences)

    def _find_causal_states(self) -> CausalStates:
        return find_causal_states(self.edges, self.stationary())

    def _get_counts(self) -> Ints:
        if self.counts is None:
            raise InputError("A manually specified model has no counts: call refit(data) first.")
        return self.counts


def _warn_if_loose(measure_name: str, bounds: EntropyBounds) -> None:
    if not bounds.is_tight:
        warnings.warn(
            f"{measure_name} could only be bounded: from {bounds.low:.4f} to {bounds.high:.4f}"
            " bits. The result is the midpoint.",
            UserWarning,
            stacklevel=3,
        )
