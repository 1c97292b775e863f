"""The result of a group comparison, and its text and table forms."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from pfsa._utils.arrays import Floats
from pfsa._utils.formatting import format_count, format_table
from pfsa.models.pfsa import PFSA
from pfsa.models.text import format_state_labels
from pfsa.sequences.label_formatting import format_label
from pfsa.sequences.symbol_table import Label

MAX_ROWS = 20
MAX_HISTORY_CHARACTERS = 20


class Difference(NamedTuple):
    """The comparison of one probability between the groups.

    Attributes
    ----------
    state : int or None
        The state, or None for the marginal frequency of the symbol.
    symbol : str, int or None
        The symbol, or None for the end of a trace.
    probabilities : tuple of float
        The probability in each group, in the order of `Contrast.groups`.
    difference : float
        The second of two groups minus the first; with more, the highest minus the lowest.
    low, high : float
        The 95% confidence interval of the difference, not adjusted for multiple testing.
    p_value : float
        The p-value, adjusted for multiple testing.
    """

    state: int | None
    symbol: Label | None
    probabilities: tuple[float, ...]
    difference: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True, eq=False, repr=False)
class Contrast:
    """The result of `pfsa.contrast`.

    Attributes
    ----------
    p_value : float
        The p-value of the global null hypothesis that the groups do not differ.
    model : PFSA
        The machine that all groups share.
    subjects : dict
        The number of subjects in each group.
    n_paired_subjects : int
        The number of subjects that are in several groups.
    tests : list of Difference
        All tests, in ascending order of p-value.
    alpha : float
        The significance level.
    edge_probabilities : ndarray of shape (n_groups, n_edges)
        The probability of each transition of `model` in each group.
    """

    p_value: float
    model: PFSA
    subjects: dict[Any, int]
    n_paired_subjects: int
    tests: list[Difference]
    alpha: float
    edge_probabilities: Floats

    @property
    def groups(self) -> list[Any]:
        """The names of the groups."""
        return list(self.subjects)

    @property
    def differences(self) -> list[Difference]:
        """The tests whose adjusted p-values are at most `alpha`."""
        return [test for test in self.tests if test.p_value <= self.alpha]

    @property
    def probabilities(self) -> dict[Any, Floats]:
        """Each group's table by [state, symbol]; NaN on the transitions of unvisited states."""
        edges = self.model.edges
        n_events = self.model.symbol_table.n_events
        tables = (edges.to_table(row, n_events) for row in self.edge_probabilities)
        return dict(zip(self.groups, tables, strict=True))

    def format_summary(self) -> str:
        """Format the global result and the study design.

        Returns
        -------
        str
            Two lines of text.
        """
        conclusion = "The groups differ" if self.p_value <= self.alpha else "No clear difference"
        groups = (f"{format_label(name)} ({size:,})" for name, size in self.subjects.items())
        pairing = f"; {self.n_paired_subjects:,} paired" if self.n_paired_subjects else ""
        state_count = format_count(self.model.n_states, "state")
        return (
            f"{conclusion} (p = {self.p_value:.2g}) on a shared machine of {state_count}.\n"
            f"Subjects: {', '.join(groups)}{pairing}."
        )

    def format_rows(self, tests: list[Difference]) -> list[list[str]]:
        """Format tests as the cells of a table.

        Parameters
        ----------
        tests : list of Difference
            The tests to list, such as `differences`.

        Returns
        -------
        list of list of str
            A header row, and one row for each test.
        """
        states = sorted({test.state for test in tests if test.state is not None})
        histories = format_state_labels(self.model, states, 1)
        state_labels = dict(zip(states, map(_truncate_history, histories), strict=True))
        groups = map(format_label, self.groups)
        rows = [["State", "Reached by", "Symbol", *groups, "Difference", "95% interval", "p"]]
        for test in tests:
            row = ["any", ""] if test.state is None else [str(test.state), state_labels[test.state]]
            row.append(format_label(test.symbol))
            row += ["-" if np.isnan(value) else f"{value:.3f}" for value in test.probabilities]
            if np.isnan(test.difference):
                row += ["-", "-"]
            else:
                row += [f"{test.difference:+.3f}", f"{test.low:+.3f} to {test.high:+.3f}"]
            rows.append([*row, f"{test.p_value:.2g}"])
        return rows

    def to_pandas(self) -> pd.DataFrame:
        """Convert all tests to a data frame.

        Returns
        -------
        pandas.DataFrame
            One row for each test, with the columns `state`, `symbol`, `in GROUP` for each group,
            `difference`, `low`, `high` and `p_value`.
        """
        tests = self.tests
        identifiers = {
            "state": [test.state for test in tests],
            "symbol": [test.symbol for test in tests],
        }
        statistics = {
            "difference": [test.difference for test in tests],
            "low": [test.low for test in tests],
            "high": [test.high for test in tests],
            "p_value": [test.p_value for test in tests],
        }
        group_columns = [f"in {name}" for name in self.groups]
        frames = [
            pd.DataFrame(identifiers, dtype=object),
            pd.DataFrame([test.probabilities for test in tests], columns=group_columns),
            pd.DataFrame(statistics, dtype=float),
        ]
        return pd.concat(frames, axis=1)

    def __repr__(self) -> str:
        differences = self.differences
        lines = [self.format_summary()]
        if differences:
            lines += ["", format_table(self.format_rows(differences[:MAX_ROWS]))]
        if len(differences) > MAX_ROWS:
            lines.append(f"and {len(differences) - MAX_ROWS:,} more")
        return "\n".join(lines)


def _truncate_history(history: str) -> str:
    """Keep the most recent symbols of a history, without splitting a token."""
    if len(history) <= MAX_HISTORY_CHARACTERS:
        return history
    if " " not in history:
        return f"...{history[3 - MAX_HISTORY_CHARACTERS :]}"
    offset = history.rfind(" ", 0, -MAX_HISTORY_CHARACTERS // 2)
    return f"...{history[offset:]}" if offset > 0 else history
