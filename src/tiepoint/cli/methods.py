"""`tiepoint methods`."""

import dataclasses
import json

import typer

import tiepoint as tp
from tiepoint.cli import options


def methods(as_json: options.Json = False) -> None:
    """List the detectors, descriptors, matchers and filters."""
    catalogue = tp.methods()
    roles = {
        role.name: {
            name: {"summary": entry.summary, "extra": entry.extra or None}
            for name, entry in getattr(catalogue, role.name).items()
        }
        for role in dataclasses.fields(catalogue)
    }
    if as_json:
        typer.echo(json.dumps(roles))
        return
    width = max(len(name) for entries in roles.values() for name in entries)
    for role, entries in roles.items():
        typer.secho(role.capitalize(), bold=True)
        for name, entry in entries.items():
            needs = f" (needs tiepoint[{entry['extra']}])" if entry["extra"] else ""
            typer.echo(f"  {name:{width}}  {entry['summary']}{needs}")
    typer.echo("\nA method is a detector, any refiners and a descriptor, joined by +: --method dog+rootsift")
