"""Parsing rules that apply to every command."""

from collections import Counter
from decimal import Decimal, InvalidOperation
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from pfsa._utils.option_names import use_flag_names
from pfsa._utils.validation import InputError

MAX_DIGITS = 100

# Library keywords that are not the name of a parameter of the running command.
FLAG_ALIASES = {
    "subjects": "--subject",
    "methods": "--method",
    "model": "MODEL",  # `show` and `query` take it as an argument.
    "like": "--like",  # Messages about summaries also arise in `pfsa learn`.
    "min_count": "--min-count",
}


class StrictCommand(TyperCommand):
    """A command that refuses a repeated single-valued option. Typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count > 1 and isinstance(option, TyperOption) and _is_single_valued(option):
                flags = "/".join(option.opts + option.secondary_opts)
                raise InputError(f"{flags} takes one value, but was given {count} times.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """Run the command, with library messages naming flags in place of keyword arguments."""
        flags = {
            option.name: max(option.opts, key=len)
            for option in self.params
            if isinstance(option, TyperOption) and option.name
        }
        with use_flag_names(FLAG_ALIASES | flags):
            return super().invoke(ctx)


def parse_integer(text: str | int) -> int:
    """Parse decimal or scientific notation, such as 10000 or 1e4, without rounding."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise typer.BadParameter(f"{text!r} is not an integer.") from None
    if not number.is_finite() or number != number.to_integral_value():
        raise typer.BadParameter(f"{text!r} is not an integer.")
    if number.adjusted() >= MAX_DIGITS:
        raise typer.BadParameter(f"{text!r} has more than {MAX_DIGITS} digits.")
    return int(number)


def _is_single_valued(option: TyperOption) -> bool:
    """Return whether a repeat would override a value, as in --traces --no-traces."""
    return not option.multiple and (not option.is_flag or bool(option.secondary_opts))
