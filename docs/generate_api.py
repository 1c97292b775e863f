"""Generate docs/api.md from the docstrings of the public names. Run it with `make api`."""

import inspect
import re
from annotationlib import Format
from functools import cached_property
from pathlib import Path
from typing import get_args

import pfsa

OUTPUT_PATH = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

`make api` generates this page from the docstrings. [Reference](reference.md) groups the names
by task.
"""
SECTION_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
INTERNAL_CLASSES = {"Bins", "EncodedSequences"}
ENTRY_SECTIONS = {"Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns"}
SECTION_ENTRY = re.compile(r"^(\S.*)((?:\n(?: +.*)?$)*)", re.MULTILINE)


def format_docstring(docstring):
    """Convert a NumPy-style docstring to Markdown."""
    summary, *sections = SECTION_HEADING.split(docstring)
    blocks = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        blocks.append(f"*{title}*")
        blocks.append(format_entries(body) if title in ENTRY_SECTIONS else body.strip())
    return "\n\n".join(blocks)


def format_entries(section):
    items = []
    for header, description in SECTION_ENTRY.findall(section):
        name, _, type_text = header.partition(" : ")
        item = f"- `{name}` ({type_text})" if type_text else f"- `{name}`"
        items.append(f"{item}: {' '.join(description.split())}" if description.strip() else item)
    return "\n".join(items)


def format_signature(name, function):
    """The call's form, without annotations: the docstring gives the types."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return f"```text\n{name}{inspect.Signature(parameters)}\n```"


def list_members(cls):
    """The public methods and properties that pfsa defines on `cls` or its bases."""
    members = {}
    for base in cls.__mro__:
        if base.__module__.startswith("pfsa."):
            members = vars(base) | members
    for name, member in sorted(members.items()):
        is_member = inspect.isroutine(member) or isinstance(member, property | cached_property)
        # scikit-learn adds methods such as set_fit_request to its subclasses.
        if is_member and not name.startswith(("_", "set_")):
            yield name, member


def find_result_classes(values):
    """The classes that the public functions and methods return, and that are not exported."""
    functions = [value for value in values if inspect.isfunction(value)]
    for cls in filter(inspect.isclass, values):
        functions += [member for _, member in list_members(cls) if inspect.isfunction(member)]
    return_types = {inspect.get_annotations(function).get("return") for function in functions}
    return_types |= {argument for value in return_types for argument in get_args(value)}
    classes = set(filter(inspect.isclass, return_types)) - set(values)
    return [
        cls
        for cls in classes
        if cls.__module__.startswith("pfsa.") and cls.__name__ not in INTERNAL_CLASSES
    ]


def generate_blocks(name, value):
    yield f"## {name}"
    if name in pfsa.__all__ and (inspect.isfunction(value) or "__init__" in vars(value)):
        yield format_signature(f"pfsa.{name}", value)
    yield format_docstring(inspect.getdoc(value))
    if inspect.isclass(value):
        for member_name, member in list_members(value):
            yield f"### {name}.{member_name}"
            if not isinstance(member, property | cached_property):
                yield format_signature(member_name, getattr(value, member_name))
            yield format_docstring(inspect.getdoc(getattr(value, member_name)))


def generate_page():
    objects = {name: getattr(pfsa, name) for name in pfsa.__all__}
    objects |= {cls.__name__: cls for cls in find_result_classes(list(objects.values()))}
    names = sorted(objects, key=str.lower)
    blocks = [INTRODUCTION.strip(), ", ".join(f"[{name}](#{name.lower()})" for name in names)]
    for name in names:
        blocks += generate_blocks(name, objects[name])
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_page(), encoding="utf-8")
