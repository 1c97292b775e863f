"""Select the contexts that become the nodes of a merged diagram.

A step belongs to the longest selected context that ends its history. With each context its
prefixes are selected too, so a node and a symbol determine the next node.
"""

import heapq

import numpy as np

from pfsa._utils.arrays import Array, Floats
from pfsa.plotting.context_flows import Context, ContextFlows, compute_entropy

MAX_CANDIDATES = 300
MAX_CANDIDATE_CELLS = 1 << 24  # Candidates times states.
MIN_CANDIDATE_FREQUENCY = 0.001
MAX_CONTEXT_LENGTH = 8


def select_contexts(flows: ContextFlows, max_added: int, min_gain: float) -> list[Context]:
    """Start with the single classes, and greedily add the contexts that predict best.

    Each added context must reduce the entropy of the next symbol by the fraction `min_gain`. After
    a repeating symbol only the symbol that ends the run counts, since its node shows the length.
    """
    contexts = _list_candidates(flows, MAX_CANDIDATES if max_added > 0 else 0)
    joint = np.array([flows.emissions @ flows.compute_mass(context) for context in contexts])
    last_class = np.array([context[-1] for context in contexts])
    joint[np.arange(len(contexts)), last_class] *= ~np.isin(last_class, list(flows.run_contexts))
    lengths = np.array([len(context) for context in contexts])
    # Both are by [context, affix], and include the context itself.
    has_suffix = np.array([[a[-len(b) :] == b for b in contexts] for a in contexts])
    has_prefix = np.array([[a[: len(b)] == b for b in contexts] for a in contexts])
    is_selected = lengths == 1
    max_selected = is_selected.sum() + max_added
    min_score = max(min_gain * compute_entropy(joint[is_selected]).sum(), 1e-9)
    while True:
        is_missing = has_prefix & ~is_selected
        costs = is_missing.sum(1)
        gains = _compute_split_gains(joint, has_suffix * lengths, is_selected)
        scores = is_missing @ gains / costs.clip(1) * (is_selected.sum() + costs <= max_selected)
        if scores.max() < min_score:
            return [contexts[index] for index in np.flatnonzero(is_selected)]
        is_selected |= is_missing[scores.argmax()]


def find_longest_suffix(history: Context, contexts: dict[Context, Floats]) -> Context:
    return next(history[i:] for i in range(len(history)) if history[i:] in contexts)


def _list_candidates(flows: ContextFlows, max_candidates: int) -> list[Context]:
    """List the single classes, then the most frequent longer contexts."""
    n_classes, n_states = flows.emissions.shape
    max_contexts = n_classes + min(max_candidates, MAX_CANDIDATE_CELLS // n_states)
    queue: list[tuple[float, Context]] = [(-np.inf, (index,)) for index in range(n_classes)]
    contexts: list[Context] = []
    while queue and len(contexts) < max_contexts:
        _, context = heapq.heappop(queue)
        contexts.append(context)
        frequencies = (flows.emissions @ flows.compute_mass(context))[: flows.other_class]
        if len(context) < MAX_CONTEXT_LENGTH and context[0] != flows.other_class:
            for index in np.flatnonzero(frequencies >= MIN_CANDIDATE_FREQUENCY).tolist():
                if not flows.is_in_run(context, index):
                    heapq.heappush(queue, (-frequencies[index], (*context, index)))
    return contexts


def _compute_split_gains(joint: Floats, suffix_lengths: Array, is_selected: Array) -> Floats:
    """Compute the entropy that each context would save by taking its steps from its parent."""
    is_proper = ~np.eye(len(joint), dtype=np.bool_)
    selected_lengths = suffix_lengths * is_selected * is_proper
    parent = np.where(selected_lengths.any(1), selected_lengths.argmax(1), -1)
    # A context loses the steps of the shortest selected contexts that end with it.
    indices = np.arange(len(joint))
    owner = np.where(is_selected, indices, parent)
    is_child = (suffix_lengths.T > 0) & is_selected & (parent == owner[:, None])
    exclusive = (joint - is_child @ joint).clip(0)
    remainder = (exclusive[owner] - exclusive).clip(0)
    entropy = compute_entropy(exclusive)
    gains: Floats = entropy[owner] - entropy - compute_entropy(remainder)
    return gains
