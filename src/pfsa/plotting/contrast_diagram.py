"""Draw the result of a group comparison as a state diagram."""

import math
from dataclasses import replace

from pfsa._utils.validation import InputError
from pfsa.analysis.group_comparison.result import Contrast
from pfsa.plotting.diagram import Diagram, draw
from pfsa.plotting.labels import format_edge_probability, truncate_middle
from pfsa.plotting.style import BLUE, ORANGE
from pfsa.sequences.label_formatting import format_label

MAX_HIGHLIGHTED_TRANSITIONS = 12
MAX_GROUP_NAME_LENGTH = 20


def draw_contrast(result: Contrast, max_states: int | None = None) -> Diagram:
    """Draw the groups' common model, highlighting the transitions that differ.

    Up to 12 significant transitions are coloured and labelled with each group's probability.

    Parameters
    ----------
    result : Contrast
        The result of `pfsa.contrast`.
    max_states : int, optional
        The maximum number of nodes, as in `draw`. Highlighted transitions are always drawn.

    Returns
    -------
    Diagram
        The diagram, whose `notes` explain the colours.
    """
    if not isinstance(result, Contrast):
        raise InputError(
            f"`result` must be the result of pfsa.contrast, not {type(result).__name__}."
        )
    differences = [test for test in result.differences if test.state is not None]
    labels = {}
    colors = {}
    for test in differences[:MAX_HIGHLIGHTED_TRANSITIONS]:
        edge = int(test.state or 0), test.symbol
        labels[edge] = " / ".join(
            "-" if math.isnan(probability) else format_edge_probability(probability)
            for probability in test.probabilities
        )
        colors[edge] = ORANGE if test.difference > 0 else BLUE
    diagram = draw(result.model, max_states, labels=labels, highlight=colors)
    names = [truncate_middle(format_label(name), MAX_GROUP_NAME_LENGTH) for name in result.groups]
    notes = ["No single transition differs significantly."]
    if differences:
        notes = [f"Coloured transitions differ between the groups: {' / '.join(names)}."]
        if len(names) == 2:
            notes.append(f"Orange is more probable in {names[1]}, and blue in {names[0]}.")
    if len(differences) > MAX_HIGHLIGHTED_TRANSITIONS:
        notes.append(
            f"Only the {MAX_HIGHLIGHTED_TRANSITIONS} most significant of {len(differences):,}"
            " are highlighted."
        )
    return replace(diagram, notes=notes + diagram.notes)
