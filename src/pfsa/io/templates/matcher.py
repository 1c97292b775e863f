"""Learn the templates of a log, and find the template of a line."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from pfsa.io.templates.generalization import generalize_signatures
from pfsa.io.templates.tokens import (
    CACHE_SIZE,
    WORD_PLACEHOLDER,
    Signature,
    compute_signature,
    format_template,
    parse_template,
)

MIN_MESSAGE_WORDS = 2  # A shorter message, such as "done", is identified by its header too.


@dataclass(eq=False, slots=True)
class _TrieNode:
    children: dict[str, _TrieNode] = field(default_factory=dict)
    template_index: int | None = None


class TemplateMatcher:
    """The templates of a log. The first that matches wins, so adding one relabels no line."""

    def __init__(self, header_pattern: str, templates: Iterable[str] = ()) -> None:
        self.templates: list[str] = []
        self._match_header = re.compile(header_pattern).match
        self._root = _TrieNode()
        self._cache: dict[Signature, str] = {}
        for template in templates:
            self._add_template(template)

    def match_line(self, line: str) -> str:
        """Return the template of `line`: a known one, or else the line without its values."""
        message, signature = self._split_line(line)
        if (template := self._cache.get(signature)) is None:
            if len(self._cache) >= CACHE_SIZE:
                self._cache.clear()
            template = self._find_template(signature) or format_template(message, signature)
            self._cache[signature] = template
        return template

    def learn_lines(self, lines: list[str], counts: list[int]) -> list[str]:
        """Add templates for the `lines` that match none, and return the template of each line."""
        signatures = []
        examples: dict[Signature, str] = {}
        signature_counts: Counter[Signature] = Counter()
        layouts = set()
        for line, count in zip(lines, counts, strict=True):
            message, signature = self._split_line(line)
            signatures.append(signature)
            examples.setdefault(signature, message)
            signature_counts[signature] += count
            layouts.add((signature, message.count(" ")))
        patterns = generalize_signatures(signature_counts, layouts)
        templates = {}
        # The general patterns come first, and absorb the signatures that lack a parameter.
        for signature in sorted(patterns, key=lambda x: (patterns[x] == x, -len(x))):
            template = self._find_template(signature)
            if template is None:
                template = format_template(examples[signature], patterns[signature])
                self._add_template(template)
            templates[signature] = template
        return list(map(templates.__getitem__, signatures))

    def _split_line(self, line: str) -> tuple[str, Signature]:
        """Return the message of `line`, and its signature."""
        if header := self._match_header(line):
            message = line[header.end() :]
            if len(signature := compute_signature(message)) >= MIN_MESSAGE_WORDS:
                return message, signature
        return line, compute_signature(line)

    def _add_template(self, template: str) -> None:
        node = self._root
        for word in parse_template(template):
            node = node.children.setdefault(word, _TrieNode())
        if node.template_index is None:
            node.template_index = len(self.templates)
        self.templates.append(template)

    def _find_template(self, signature: Signature) -> str | None:
        nodes = _skip_parameters([self._root])
        for word in signature:
            keys = word, WORD_PLACEHOLDER
            nodes = _skip_parameters([x.children.get(key) for x in nodes for key in keys])
        indices = [node.template_index for node in nodes if node.template_index is not None]
        return self.templates[min(indices)] if indices else None


def _skip_parameters(nodes: Iterable[_TrieNode | None]) -> set[_TrieNode]:
    """Add the nodes after any parameters: a name with a digit is absent from a signature."""
    closure = set()
    for node in nodes:
        while node is not None and node not in closure:
            closure.add(node)
            node = node.children.get(WORD_PLACEHOLDER)
    return closure
