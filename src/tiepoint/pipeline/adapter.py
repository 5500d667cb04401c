"""Methods from outside the package that have a role's members but not its base class."""

import inspect
from dataclasses import dataclass
from typing import Any

from tiepoint.roles import ROLES


@dataclass(frozen=True)
class Adapter:
    """An outside object in a role. What it lacks comes from that role's base class."""

    outside: Any
    role: str

    @property
    def finds_regions(self) -> bool:
        return hasattr(self.outside, "regions")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # unpickling asks for these before there is an `outside`
            raise AttributeError(name)
        if hasattr(self.outside, name):
            return getattr(self.outside, name)
        default = inspect.getattr_static(ROLES[self.role], name)
        return default.__get__(self) if hasattr(default, "__get__") else default


def as_given(part: Any) -> Any:
    """A part as the caller gave it."""
    return part.outside if isinstance(part, Adapter) else part


def fits(role: str, part: Any) -> bool:
    """Whether an object has the members for which a role has no default."""
    return all(hasattr(as_given(part), member) for member in ROLES[role].__abstractmethods__)


def adapted(role: str, part: Any) -> Any:
    """An object that `fits` a role, with every member of that role."""
    return part if isinstance(part, ROLES[role]) else Adapter(as_given(part), role)
