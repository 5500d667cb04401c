"""A detector, refiner or descriptor as a store records it: by its catalogue entry and its public options.

The names of our classes and modules play no part, nor does the order of their fields.
"""

import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from tiepoint.catalogue.entries import methods
from tiepoint.networks.runtime.fitted import Fitted
from tiepoint.networks.runtime.trained import Trained
from tiepoint.tasks.collection.settings.released import FIRST, GAINED
from tiepoint.tasks.collection.store.database import digest


def described(value: Any) -> Any:
    """An options object as JSON for a key. One from outside the package counts by its class's name."""
    if isinstance(value, (tuple, list)):
        return [described(part) for part in value]
    if isinstance(value, np.ndarray):
        return digest(value)
    if not is_dataclass(value):
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):  # all of any array within
            return [type(value).__name__, repr(getattr(value, "__dict__", value))]
    label, options = type(value).__name__, {field.name: getattr(value, field.name) for field in fields(value)}
    if home := _home(value):
        (label, first), own = FIRST.get(home, (home, {})), _options(value)
        later = (name for name in sorted(own) if (name, own[name]) not in GAINED.get(home, {}).items())
        options = {name: own[name] for name in (*first, *later)}
    options = {name: described(option) for name, option in options.items()}
    if isinstance(value, Fitted):
        options["weights"] = value.fitted.digest(value.recipe)
    if isinstance(value, Trained):
        options["weights"] = value.model.weights.digest(value.model.weights.record)
    return [label, options]


def recorded(part: Any) -> tuple[str, dict[str, Any]] | None:
    """What `rebuilt` needs to make a part again, as JSON; or `None` for the caller's own code or network."""
    if not (home := _home(part)) or (isinstance(part, Trained) and "@" in part.name):
        return None
    options = {name: x for name, x in _options(part).items() if isinstance(x, (str, int, float))}
    options.pop("weights", None)
    return home, options | ({"weights": part.name} if isinstance(part, Trained) else {})


def rebuilt(home: str, options: dict[str, Any]) -> Any:
    """The part that `recorded` described, whatever today's defaults are."""
    return _entry(home)(**GAINED.get(home, {}) | options)


def as_first_released(part: Any) -> Any:
    """A part in which each option that is left at today's default has that of the first stores."""
    if (home := _home(part)) not in FIRST:
        return part
    first = {name: x for name, x in (FIRST[home][1] | GAINED.get(home, {})).items() if x is not None}
    today = first and _options(_entry(home)())
    return replace(part, **{name: x for name, x in first.items() if getattr(part, name) == today[name]})


def _options(part: Any) -> dict[str, Any]:
    return {x.name: getattr(part, x.name) for x in fields(part) if x.init and not x.name.startswith("_")}


def _home(part: Any) -> str:
    """The entry that stands for a part's class, as "role/name", or "" if the class is not ours."""
    name, known = str(getattr(part, "name", "")).partition("@")[0], methods()
    named = [f"{role.name}/{name}" for role in fields(known) if name in getattr(known, role.name)]
    named.append(f"steps/{name.partition('-')[0]}")
    # The likeliest come first, since each look imports a module.
    homes = *filter(FIRST.get, named), *(x for x in FIRST if not x.startswith("steps/")), *named[:-1]
    return next((home for home in homes if getattr(x := _entry(home), "kind", x) is type(part)), "")


def _entry(home: str) -> Callable[..., Any]:
    role, name = home.split("/")
    return type(methods().detectors[name]().steps[-1]) if role == "steps" else getattr(methods(), role)[name]
