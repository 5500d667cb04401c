"""The recipe of every network, for the tests."""

from dataclasses import replace

from tiepoint.catalogue.entries import NETWORKS
from tiepoint.catalogue.entry import imported

RECIPES = {name: entry.recipe for name, entry in NETWORKS.items()}


def change_recipe(monkeypatch, name, **changes):
    """Makes `train` use a changed recipe."""
    table = imported(f"tiepoint.training.{NETWORKS[name].learned.recipes}:RECIPES")
    monkeypatch.setitem(table, name, replace(RECIPES[name], **changes))
