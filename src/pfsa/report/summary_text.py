"""Write the sentences of the report's summary."""

from collections.abc import Iterator

from pfsa._utils.formatting import format_count
from pfsa.io.input_warnings import format_traces_advice, has_common_first_symbol
from pfsa.learners.baselines import BaselineComparison, compute_gain_sign
from pfsa.measures.goodness_of_fit import GoodnessOfFitResult
from pfsa.models.hmm import HMM
from pfsa.models.pfsa import PFSA
from pfsa.models.text import compute_state_occupancy, find_most_probable_edges, format_state_labels
from pfsa.plotting.labels import MAX_LABEL_LENGTH, format_edge_probability
from pfsa.prediction.search.api import ErrorCurve
from pfsa.report.context import DelayContext, FirstOrderContext
from pfsa.report.delay_table import rank_delays
from pfsa.report.tables import format_truncated_symbol
from pfsa.sequences.encoded import EncodedSequences

MAX_INTERPRETABLE_STATES = 100
ERROR_TOLERANCE = 5e-4  # Error rates that differ by less are reported as equal.

MEASURE_DEFINITIONS = {
    "Entropy rate": "The entropy of the next symbol, given the whole past.",
    "Statistical complexity": "The memory of the machine: the entropy of its state.",
    "Excess entropy": "The mutual information between the past and the future.",
    "Crypticity": "The part of the memory that the future does not reveal.",
    "Markov order": "The number of latest symbols that always determine the state.",
    "Horizon": "The length of every training sequence. The figures below are for that many steps.",
    "Expected counts": "How often each symbol occurs in one sequence.",
    "Entropy per step": "The entropy of one sequence, divided by its length.",
    "State entropy": "The memory of the machine: the entropy of its state at a random step.",
    "Synchronising word": "A shortest word that determines the state.",
    "Irreducible": "Whether every state is reachable from every other.",
}


def generate_findings(
    model: PFSA | HMM,
    data: EncodedSequences,
    fit: GoodnessOfFitResult | str | None,
    held_out: BaselineComparison | str,
    curve: ErrorCurve | str,
) -> Iterator[str]:
    """Yield the sentences. A result that is a string is an error message, and is skipped."""
    yield _describe_size(model)
    if isinstance(model, PFSA) and 1 < model.n_states <= MAX_INTERPRETABLE_STATES:
        yield _describe_most_visited_state(model)
    if isinstance(model, PFSA) and (delays := rank_delays(model)):
        yield _describe_bottleneck(delays[0])
    if not isinstance(held_out, str):
        yield _describe_held_out_loss(held_out)
    if isinstance(fit, GoodnessOfFitResult):
        yield str(fit)
    if not isinstance(curve, str) and model.n_states > 1:
        yield _describe_error_curve(curve)
    if model.origin.get("ended_by") in ("seconds", "max_states"):
        yield "The search reached its timeout or state limit, so a better machine may exist."
    if not model.traces and has_common_first_symbol(data):
        yield format_traces_advice()


def answer_first_order_question(comparison: BaselineComparison | str) -> FirstOrderContext:
    """Say whether anything before the last symbol improves the held-out predictions."""
    question = "Is this more than a first-order chain?"
    if isinstance(comparison, str):
        return FirstOrderContext(question, f"That cannot be tested. {comparison}")
    simple_chains = comparison.chain_scores[:2]
    baseline = min(simple_chains, key=lambda chain: chain.log_loss)
    order = comparison.best_order
    candidates = {
        "the machine": comparison.model_score,
        f"a chain of order {order}": comparison.chain_scores[order],
    }
    for name, score in candidates.items():
        if compute_gain_sign(score, baseline) > 0:
            saving = 1 - score.log_loss / baseline.log_loss
            return FirstOrderContext(
                question,
                f"Yes. On the last fifth of the data, {name} needs {score.log_loss:.3f} bits per"
                f" symbol, {saving:.1%} less than the {baseline.log_loss:.3f} of the best chain"
                " that uses at most the last symbol.",
            )
    return FirstOrderContext(
        question,
        "The data does not show that. On its last fifth, neither the machine nor a longer chain"
        f" does significantly better than the {baseline.log_loss:.3f} bits per symbol of the best"
        " chain that uses at most the last symbol.",
    )


def _describe_size(model: PFSA | HMM) -> str:
    if model.n_states == 1:
        return "The machine has one state: it predicts each symbol without using the past."
    if isinstance(model, HMM):
        return f"The machine is an HMM with {model.n_states:,} hidden states."
    size = f"The machine has {model.n_states:,} states"
    if model.n_states > MAX_INTERPRETABLE_STATES:
        return (
            f"{size}. At that size, its held-out log loss is more reliable than its measures"
            " or any one state."
        )
    return f"{size}: it groups histories into that many classes. The source may have more or fewer."


def _describe_most_visited_state(model: PFSA) -> str:
    occupancy = compute_state_occupancy(model)
    state = int(occupancy.argmax())
    (history,) = format_state_labels(model, [state], 1)
    (edge,), _ = find_most_probable_edges(model, state, 1)
    history_clause = f", reached after {history}" if 0 < len(history) <= MAX_LABEL_LENGTH else ""
    symbol = format_truncated_symbol(model.symbol_table, model.edges.symbol[edge])
    probability = format_edge_probability(model.edges.probability[edge])
    return (
        f"The most visited is state {state}{history_clause}, with {occupancy[state]:.0%} of the"
        f" steps. Its most probable symbol is {symbol}, with probability {probability}."
    )


def _describe_bottleneck(delay: DelayContext) -> str:
    return (
        f"The bottleneck is the wait for {delay.symbol} after {delay.previous_symbols} (state"
        f" {delay.state}), with {delay.fraction:.0%} of all waiting time. Its median is"
        f" {delay.median}, and 95% are within {delay.upper_quantile}."
    )


def _describe_held_out_loss(comparison: BaselineComparison) -> str:
    order = comparison.best_order
    best_chain = comparison.chain_scores[order]
    relation = {1: "better than", 0: "about as well as", -1: "worse than"}[comparison.gain_sign]
    subject = "It predicts the last fifth of the data"
    if comparison.is_relearned:
        size = format_count(comparison.model_score.n_states, "state")
        subject = (
            f"Learned again without the last fifth of the data, it has {size} and predicts that"
            " fifth"
        )
    text = (
        f"{subject} {relation} the best Markov chain (order {order},"
        f" {format_count(best_chain.n_states, 'state')}): {comparison.model_score.log_loss:.3f}"
        f" bits per symbol against {best_chain.log_loss:.3f}."
    )
    if order > 0:
        text += f" Order 0 gives {comparison.chain_scores[0].log_loss:.3f}."
    return text


def _describe_error_curve(curve: ErrorCurve) -> str:
    memoryless = curve.points[0]
    _, bayes_error = curve.floor
    if memoryless.error - bayes_error < ERROR_TOLERANCE:
        return (
            "Under the machine's probabilities, memory does not reduce the next-symbol error rate"
            f" of {bayes_error:.1%}."
        )
    optimal_points = (
        point for point in curve.points if point.error - bayes_error < ERROR_TOLERANCE
    )
    smallest_optimal = next(optimal_points, None)
    best = smallest_optimal or curve.points[-1]
    text = (
        f"Under the machine's probabilities, the next-symbol error rate is {memoryless.error:.1%}"
        f" with no memory and {best.error:.1%} with {best.states} states"
    )
    if smallest_optimal:
        return f"{text}; more states do not reduce it."
    return f"{text}; the Bayes error is {bayes_error:.1%}."
