"""Rank the transitions by total waiting time, for the report and `pfsa show`."""

import numpy as np

from pfsa._utils.arrays import sum_by_group
from pfsa.models.pfsa import PFSA
from pfsa.report.context import DelayContext
from pfsa.report.tables import format_truncated_symbol

MAX_RANKED_TRANSITIONS = 10
MAX_PREVIOUS_SYMBOLS = 2


def rank_delays(model: PFSA) -> list[DelayContext]:
    """List the transitions with the most waiting time; none if the delays do not differ."""
    delays = model.delays
    if delays is None or np.unique(delays.quantiles[delays.count > 0]).size < 2:
        return []
    ranking = np.argsort(-delays.total, kind="stable")[:MAX_RANKED_TRANSITIONS]
    return [
        DelayContext(
            state=int(model.edges.state[edge]),
            previous_symbols=_format_previous_symbols(model, model.edges.state[edge]),
            symbol=format_truncated_symbol(model.symbol_table, model.edges.symbol[edge]),
            count=int(delays.count[edge]),
            median=delays.format_delay(delays.median[edge]),
            upper_quantile=delays.format_delay(delays.quantiles[edge, -1]),
            total=delays.format_delay(delays.total[edge]),
            fraction=delays.total[edge] / delays.total.sum(),
        )
        for edge in ranking[delays.total[ranking] > 0]
    ]


def format_delay_rows(model: PFSA) -> list[list[str]]:
    """Format a header and the result of `rank_delays`, if it is not empty."""
    header = ["State", "After", "Waiting for", "Count", "Median", "95% within", "Total", "Fraction"]
    rows = [
        [
            str(entry.state),
            entry.previous_symbols,
            entry.symbol,
            f"{entry.count:,}",
            entry.median,
            entry.upper_quantile,
            entry.total,
            f"{entry.fraction:.1%}",
        ]
        for entry in rank_delays(model)
    ]
    return [header, *rows] if rows else []


def _format_previous_symbols(model: PFSA, state: int) -> str:
    """Format the symbols that most often lead to `state`."""
    edges = model.edges
    is_incoming = (edges.target == state) & (edges.symbol != model.symbol_table.end_code)
    counts = sum_by_group(edges.symbol[is_incoming], np.asarray(model.counts)[is_incoming])
    codes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    texts = [format_truncated_symbol(model.symbol_table, x) for x in codes[:MAX_PREVIOUS_SYMBOLS]]
    return " | ".join([*texts, "…"] if len(codes) > len(texts) else texts)
