"""Define the record of how a model was obtained. Its keys are part of the saved format."""

from typing import Literal, TypedDict, cast

from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError, check_integer
from pfsa.sequences.symbol_table import Label


class RunnerUp(TypedDict):
    """A model that the search ranked below the one that it returned."""

    gap: float  # The log Bayes factor against it, in bits.
    edges: Json


class Provenance(TypedDict, total=False):
    """The type of `model.origin`. Each method sets only the keys that apply to it."""

    method: str
    process: str  # The name of a textbook process.
    names: list[str]  # The state names in an imported DOT file.
    sequence_length: int  # If all the training sequences had one length.

    # `learn`
    ended_by: Literal["seconds", "max_states"]
    rivals: list[RunnerUp]
    compared_on: int  # The number of symbols on which the runner-up models were compared.
    summary_length: int

    # `crissis`, `cssr` and `dmarkov`
    history: int
    future: int
    alpha: float
    test: str
    synchronising_word: list[Label]
    state_words: list[list[Label]]
    steps: list[str]


def parse_provenance(fields: Json) -> Provenance:
    """Parse a saved record, and validate the words that are displayed."""
    origin = cast(Provenance, dict(fields))
    for word in [origin.get("synchronising_word", []), *origin.get("state_words", [])]:
        if not (isinstance(word, list) and all(isinstance(label, Label) for label in word)):
            raise InputError('The field "origin" contains a word that is not a list of symbols.')
    check_integer('The field "sequence_length"', origin.get("sequence_length", 1), 1)
    return origin
