"""A method's own options, written after its name: `dog(contrast=0.01, upright)+sift`."""

import inspect
import re
from pathlib import Path
from typing import Any

import click

import tiepoint as tp
from tiepoint.core.errors import check_name
from tiepoint.pipeline import catalogue

_PLUS = re.compile(r"\+(?![^()]*\))")  # one that is not between brackets, as in 1e+3
_TUNED = re.compile(r"([\w-]+)\s*\(([^()]*)\)")
_AFTER_FEATURES = catalogue.MATCHERS | catalogue.FILTERS
_KINDS = {bool: "true or false", int: "a whole number", float: "a number"}


def method(text: str) -> Any:
    """A method as the library takes it: the text, or a list in which parts with options are objects."""
    pieces = [piece.strip() for piece in _PLUS.split(text)]
    tuned = [_tuned(piece) for piece in pieces]
    if not any(tuned):
        return text
    names = [found[1] if found else piece for found, piece in zip(tuned, pieces, strict=True)]
    parts: list[Any] = []
    for place, (name, found) in enumerate(zip(names, tuned, strict=True)):
        if not found:
            parts.append(name)
        elif place == 0 and name in catalogue.SHORTHANDS and set(names[1:]) <= set(_AFTER_FEATURES):
            parts += _made(name, halves(name), found[2])
        else:
            # A name of both a detector and a descriptor, such as orb, is the detector if it comes first.
            known = catalogue.REFINERS | catalogue.DESCRIPTORS | _AFTER_FEATURES
            known = known | catalogue.DETECTORS if place == 0 else catalogue.DETECTORS | known
            check_name("method", name, known)
            parts += _made(name, [known[name]], found[2])
    return parts


def part(role: str, text: str) -> Any:
    """A matcher or a filter as the library takes it."""
    if not (found := _tuned(text.strip())):
        return text
    known = getattr(tp.methods(), f"{role}s")
    check_name(role, found[1], known)
    return _made(found[1], [known[found[1]]], found[2])[0]


def halves(shorthand: str) -> list[catalogue.Entry]:
    """The detector and the descriptor that a name such as sift stands for."""
    detector, descriptor = catalogue.SHORTHANDS[shorthand].split("+")
    return [catalogue.DETECTORS[detector], catalogue.DESCRIPTORS[descriptor]]


def defaults(entry: catalogue.Entry) -> dict[str, Any]:
    """The options that text can give, with their values under this name."""
    options = {name: one.default for name, one in inspect.signature(entry.kind).parameters.items()}
    return {
        name: value
        for name, value in (options | entry.preset).items()
        if name == "weights" or isinstance(value, (str, *_KINDS))
    }


def _tuned(piece: str) -> re.Match[str] | None:
    """The name and the options, unless it is a file or a folder such as "features(2)"."""
    found = _TUNED.fullmatch(piece)
    return found if found and ("=" in piece or not Path(piece).exists()) else None


def _made(name: str, entries: list[catalogue.Entry], settings: str) -> list[Any]:
    """The options objects of the entries. Each takes those of the settings that it has."""
    own = [defaults(entry) for entry in entries]
    known, given = {key: value for options in own for key, value in options.items()}, {}
    for setting in filter(str.strip, settings.split(",")):
        key, equals, text = (word.strip() for word in setting.partition("="))
        if not known:
            raise tp.TiepointError(f"{name} has no options")
        check_name(f"{name} option", key, known)
        if key in given:
            raise tp.TiepointError(f"{name}'s {key} is given twice")
        kind = type(known[key])
        given[key] = (
            True if kind is bool and not equals else _value(f"{name}'s {key}", text.strip("'\""), kind)
        )
    return [
        entry(**{key: value for key, value in given.items() if key in options})
        for entry, options in zip(entries, own, strict=True)
    ]


def _value(option: str, text: str, kind: type) -> Any:
    if not text:
        raise tp.TiepointError(f"{option} needs a value, after =")
    try:
        return click.types.convert_type(kind)(text) if kind in _KINDS else text
    except click.BadParameter:
        raise tp.TiepointError(f"{option} must be {_KINDS[kind]}, not {text!r}") from None
