"""A few numbers, as people type them or paste them from a program, a paper or a spreadsheet."""

import re

from tiepoint.core.errors import TiepointError

_MARKS = re.compile(r"[\s,;()\[\]\"]+")
_ACCOUNTED = re.compile(r"\(([\d.]+)\)")  # how some spreadsheets show a negative number


def numbers_in(text: str) -> list[float] | None:
    """The numbers between commas, semicolons, spaces and brackets, or `None` if there is anything else."""
    try:
        numbers = [float(word) for word in _MARKS.split(re.sub("[−–]", "-", text)) if word]
    except ValueError:
        return None
    if len(numbers) > 1 and (found := _ACCOUNTED.search(text)):
        raise TiepointError(f"{found[0]} may be a negative number; write -{found[1]} or {found[1]}")
    return numbers
