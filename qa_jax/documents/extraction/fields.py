"""A field, which is a question and the type of its answer."""

from typing import NamedTuple

TEXT, LIST, YES_NO = "text", "list", "yes/no"
TYPES = (TEXT, LIST, "date", "number", "duration", YES_NO)
YES, NO = "Yes", "No"
SEPARATOR = "; "  # Between the items of a list.


class Field(NamedTuple):
    question: str
    type: str = TEXT
