"""Replace each line or message of a dataset with its template."""

from dataclasses import replace
from functools import partial

import numpy as np

from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.dataset import Dataset, decode_values
from pfsa.io.options import LogTemplates
from pfsa.io.templates.header import infer_header_pattern
from pfsa.io.templates.matcher import TemplateMatcher
from pfsa.sequences.factorization import Factorized, factorize_values


def apply_templates(data: Dataset, known: LogTemplates) -> Dataset:
    """Map the events to templates. The result's read options add the new ones to `known`."""
    values = data.values
    if not isinstance(values, Factorized):
        raise InputError(f"{format_option('symbols', 'templates')} needs text, not numeric values.")
    indices = values.map_codes(list(range(len(values.uniques))), np.uint32)
    counts = np.bincount(indices, minlength=len(values.uniques))
    is_present = np.array([x is not None for x in values.uniques.values()], np.bool_)
    lines = [str(x) for x in values.uniques.values() if x is not None]
    header_pattern = known.header_pattern if known.messages else infer_header_pattern(lines)
    matcher = TemplateMatcher(header_pattern, known.messages)
    labels = np.full(len(is_present), None)
    labels[is_present] = matcher.learn_lines(lines, counts[is_present].tolist())
    templates = factorize_values(labels.tolist())
    return replace(
        data,
        channels={next(iter(data.channels)): replace(templates, codes=templates.codes[indices])},
        read_options=replace(
            data.read_options, templates=LogTemplates(header_pattern, tuple(matcher.templates))
        ),
        description=f"{data.description}, one template per message",
        metadata=data.metadata._replace(
            lines=partial(decode_values, values) if data.lines is None else data.metadata.lines
        ),
    )
