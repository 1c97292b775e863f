"""Steps 1 and 2 of CRISSiS: find a shortest synchronising word, then identify the states."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError
from pfsa.learners.crissis.ngram_cache import MIN_TESTABLE_COUNT, Ngram, NgramCache
from pfsa.sequences.label_formatting import format_word
from pfsa.stats.chi_squared import compute_homogeneity_p_value

MAX_TESTS = 500_000

TransitionMap = dict[tuple[int, int], int]  # The next state by state and symbol.


@dataclass
class StateIdentifier:
    """One run of CRISSiS. `is_corrected` applies a Bonferroni correction to each decision."""

    ngram_cache: NgramCache
    history: int
    future: int
    alpha: float
    is_corrected: bool
    explain: bool
    steps: list[str] = field(default_factory=list)
    test_count: int = 0

    def find_synchronizing_word(self) -> Ngram:
        """Find the first word whose future distribution is independent of earlier symbols."""
        symbol_table = self.ngram_cache.data.symbol_table
        if symbol_table.traces:
            self._record_step("Step 1: the start of a trace fixes the state.")
            return (symbol_table.end_code,)
        self._record_step("Step 1: find a word after which no history changes the future.")
        words: list[Ngram] = [()]
        while words:
            report_progress(f"Testing words of {len(words[0])} symbols")
            for word in words:
                if self._is_synchronizing(word):
                    self._record_step("  {} synchronises.", word)
                    return word
            words = sorted(
                extension
                for word in words
                for extension in self.ngram_cache.list_left_extensions(word)
            )
        raise InputError(
            "No word that is frequent enough to test is synchronising, so CRISSiS needs more data;"
            " use a longer sample or another method."
        )

    def identify_states(self, synchronizing_word: Ngram) -> tuple[list[Ngram], TransitionMap]:
        """Return the representative word of each state, and the transitions between states."""
        self._record_step(
            "Step 2: extend each state's word by a symbol, and match it with the states."
        )
        words = [synchronizing_word]
        transitions = {}
        for state, word in enumerate(words):
            report_progress("Matching states", state / len(words))
            for symbol in self.ngram_cache.count_futures(word, 1):
                is_end = symbol == self.ngram_cache.data.symbol_table.end_code
                transitions[state, symbol] = (
                    0 if is_end else self._match_or_add_state((*word, symbol), words)
                )
        return words, transitions

    def _is_synchronizing(self, word: Ngram) -> bool:
        histories = list(self._iterate_extensions(word, self.history))
        outcomes = []
        for extension in histories:
            outcomes.append(self._test_homogeneity(extension, word, len(histories)))
            if outcomes[-1] is False:
                return False
        return True in outcomes

    def _iterate_extensions(self, word: Ngram, depth: int) -> Iterator[Ngram]:
        words = [word]
        for _ in range(depth):
            words = [
                extension
                for suffix in words
                for extension in self.ngram_cache.list_left_extensions(suffix)
            ]
            yield from words

    def _match_or_add_state(self, candidate: Ngram, words: list[Ngram]) -> int:
        """Return the state that matches `candidate`, appending it to `words` if none does."""
        if sum(self.ngram_cache.count_futures(candidate, 1).values()) < MIN_TESTABLE_COUNT:
            state = min(
                range(len(words)), key=lambda index: self._compute_distance(candidate, words[index])
            )
            self._record_step(
                "  {} is too rare to test, and joins the closest, {}.", candidate, words[state]
            )
            return state
        for state, word in enumerate(words):
            if self._test_homogeneity(candidate, word, 1):
                self._record_step("  {} merges into {}.", candidate, word)
                return state
        self._record_step("  {} is a new state.", candidate)
        words.append(candidate)
        return len(words) - 1

    def _test_homogeneity(self, word: Ngram, other: Ngram, n_comparisons: int) -> bool | None:
        """Return whether no test distinguishes the words' futures; None if none could be run."""
        significance_level = (
            self.alpha / (n_comparisons * self.future) if self.is_corrected else self.alpha
        )
        is_homogeneous = None
        for horizon in range(1, self.future + 1):
            samples = (
                self.ngram_cache.count_futures(word, horizon),
                self.ngram_cache.count_futures(other, horizon),
            )
            if min(sum(sample.values()) for sample in samples) < MIN_TESTABLE_COUNT:
                break
            self._count_test()
            p_value = compute_homogeneity_p_value(*samples)
            is_homogeneous = p_value >= significance_level
            decision = "alike" if is_homogeneous else "different"
            outcome = f"{horizon} ahead: p = {p_value:.3g}, {decision}"
            self._record_step("    {} against {}, " + outcome, word, other)
            if not is_homogeneous:
                break
        return is_homogeneous

    def _compute_distance(self, word: Ngram, other: Ngram) -> float:
        """Compute the total variation distance between the next-symbol distributions."""
        self._count_test()
        first_counts = self.ngram_cache.count_futures(word, 1)
        second_counts = self.ngram_cache.count_futures(other, 1)
        first_total = sum(first_counts.values())
        second_total = max(sum(second_counts.values()), 1)
        return 1 - sum(
            min(count / first_total, second_counts.get(symbol, 0) / second_total)
            for symbol, count in first_counts.items()
        )

    def _count_test(self) -> None:
        self.test_count += 1
        if self.test_count > MAX_TESTS:
            raise InputError(f"CRISSiS would need over {MAX_TESTS:,} tests: use another method.")

    def _record_step(self, template: str, *words: Ngram) -> None:
        if self.explain:
            symbol_table = self.ngram_cache.data.symbol_table
            label_words = (
                [symbol_table.alphabet[code] for code in word if code != symbol_table.end_code]
                for word in words
            )
            self.steps.append(
                template.format(*(format_word(word, symbol_table) for word in label_words))
            )
