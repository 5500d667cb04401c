"""`tiepoint methods`."""

import inspect
import json
import re
from typing import Any

import click

import tiepoint as tp
from tiepoint.catalogue.entries import SHORTHANDS
from tiepoint.catalogue.entry import INVARIANCES
from tiepoint.cli import options
from tiepoint.core.errors import check_name

Roles = dict[str, dict[str, Any]]  # the catalogue's entries, by role and name


@click.command()
@click.argument("name", required=False, help="Show the options of this method.")
@options.as_json
def methods(name: str | None, as_json: bool) -> int:
    """List the detectors, descriptors, matchers and filters."""
    roles = vars(tp.methods())
    if name is not None:
        roles = _named(roles, name)
    if as_json:
        click.echo(json.dumps(_record(roles, with_options=name is not None)))
    else:
        click.echo(_listing(roles) if name is None else _manual(roles))
    return 0


def _named(roles: Roles, name: str) -> Roles:
    """The entries of one name, or of the two that it stands for."""
    check_name("method", name, {key: None for entries in roles.values() for key in entries})
    wanted = dict.fromkeys(roles, name) | {"detectors": SHORTHANDS.get(name, name)}
    return {role: {key: roles[role][key]} for role, key in wanted.items() if key in roles[role]}


def _record(roles: Roles, with_options: bool) -> dict[str, Any]:
    from tiepoint.pipeline.grammar import defaults

    def fields(entry: Any) -> dict[str, Any]:
        known = {"summary": entry.summary, "extra": entry.extra or None, "invariant": entry.invariant}
        return known | {"options": defaults(entry)} if with_options else known

    return {role: {name: fields(entry) for name, entry in entries.items()} for role, entries in roles.items()}


def _listing(roles: Roles) -> str:
    lines, width = [], max(len(name) for entries in roles.values() for name in entries)
    for role, entries in roles.items():
        lines.append(click.style(role.capitalize(), bold=True))
        marked = any(entry.invariant for entry in entries.values())
        for name, entry in entries.items():
            lines.append(f"  {name:{width}}  {f'{entry.marks}  ' * marked}{_summary(entry)}")
    lines += [
        f"\nInvariant to: {', '.join(f'{word[0].upper()} {word}' for word in INVARIANCES)}.",
        "A method is a detector, any refiners and a descriptor, joined by +: --method dog+rootsift",
        f"These names stand for a whole method: {', '.join(SHORTHANDS)}",
        "'tiepoint methods NAME' shows its options, which follow it: --method 'dog(edge=10, upright)+sift'",
    ]
    return "\n".join(lines)


def _manual(roles: Roles) -> str:
    from tiepoint.pipeline.grammar import defaults

    page = click.get_current_context().make_formatter()
    for role, entries in roles.items():
        for name, entry in entries.items():
            meanings = _meanings(entry.kind)
            rows = [(_setting(key, value), meanings.get(key, "")) for key, value in defaults(entry).items()]
            with page.section(f"{role.capitalize().removesuffix('s')} {name}"):
                page.write_text(f"{_summary(entry)}.")
                page.write_paragraph()
                page.write_dl(rows or [("It has no options.", "")])
    return page.getvalue().rstrip()


def _summary(entry: Any) -> str:
    return str(entry.summary) + (f" (needs tiepoint[{entry.extra}])" if entry.extra else "")


def _setting(key: str, value: Any) -> str:
    """A setting as it would be typed."""
    if value is None:
        value = "FILE" if key == "weights" else "N"
    return f"{key}={str(value).lower() if isinstance(value, bool) else value}"


def _meanings(kind: type) -> dict[str, str]:
    """The meaning of each option, from the docstrings of a class and its bases."""
    text = "\n\n".join(inspect.cleandoc(base.__doc__ or "") for base in reversed(kind.__mro__))
    entries = re.findall(r"^ {4}(\w+(?:, \w+)*): (.*(?:\n {8}.*)*)", text, re.MULTILINE)
    return {name: " ".join(words.split()) for names, words in entries for name in names.split(", ")}
