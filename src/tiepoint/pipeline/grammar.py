"""The grammar of method, matcher and filter strings, as in `dog(contrast=0.01, upright)+sift`.

    method  = part ("+" part)*
    part    = path | name ["(" setting ("," setting)* ")"]
    setting = option ["=" value]

A file or folder that exists is a path, whatever plus signs and brackets its name has.
"""

import re
from collections.abc import Sequence
from dataclasses import fields
from os.path import exists
from typing import Any, get_args

from tiepoint.catalogue.entry import Entry
from tiepoint.core.errors import TiepointError, check_name
from tiepoint.formats.weights.checkpoints import is_weights_file

_PLUS = re.compile(r"\+(?![^()]*\))")  # one that is not between brackets, as in 1e+3
_CALL = re.compile(r"([\w-]+)\s*\(([^()]*)\)")
_TYPES = {bool: "true or false", int: "a whole number", float: "a number", str: "a word"}
_TRUE, _FALSE = ("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0")


def split(method: Any) -> list[Any]:
    """The parts of a string, a sequence or a lone object."""
    if not isinstance(method, str):
        return list(method) if isinstance(method, Sequence) else [method]
    parts: list[str] = []
    for piece in _PLUS.split(method):
        parts.append(piece)
        paths = enumerate("+".join(parts[start:]).strip() for start in range(len(parts)))
        start = next((start for start, path in paths if is_weights_file(path) and exists(path)), -1)  # noqa: PTH110
        parts[start:] = ["+".join(parts[start:])]
    return [part.strip() for part in parts]


def parse(part: Any) -> tuple[Any, str]:
    """A part's name and the text of its settings. A path or an object is its own name."""
    call = isinstance(part, str) and _CALL.fullmatch(part.strip())
    return (call[1], call[2]) if call and ("=" in part or not exists(part)) else (part, "")  # noqa: PTH110


def build(entries: Sequence[Entry], settings: str) -> list[Any]:
    """The options objects of entries. Each takes those of the settings that it has."""
    if not settings:
        return [entry() for entry in entries]
    name, own, given = entries[-1].name, [_types(entry) for entry in entries], {}
    known = {key: kind for types in own for key, kind in types.items()}
    for setting in filter(str.strip, settings.split(",")):
        key, equals, text = (word.strip() for word in setting.partition("="))
        if not known:
            raise TiepointError(f"{name} has no options")
        check_name(f"{name} option", key, known)
        if key in given:
            raise TiepointError(f"{name}'s {key} is given twice")
        flag = known[key] is bool and not equals
        given[key] = flag or _value(f"{name}'s {key}", text.strip("'\""), known[key])
    return [
        entry(**{key: value for key, value in given.items() if key in types})
        for entry, types in zip(entries, own, strict=True)
    ]


def defaults(entry: Entry) -> dict[str, Any]:
    """The options that text can give, with their values under this name."""
    values = {option.name: option.default for option in fields(entry.kind)} | entry.preset
    return {name: values[name] for name in _types(entry)}


def _types(entry: Entry) -> dict[str, type]:
    declared = {option.name: get_args(option.type) or [option.type] for option in fields(entry.kind)}
    return {name: kind for name, kinds in declared.items() for kind in _TYPES if kind in kinds}


def _value(option: str, text: str, kind: type) -> Any:
    if not text:
        raise TiepointError(f"{option} needs a value, after =")
    try:
        return (*_TRUE, *_FALSE).index(text.lower()) < len(_TRUE) if kind is bool else kind(text)
    except ValueError:
        raise TiepointError(f"{option} must be {_TYPES[kind]}, not {text!r}") from None
