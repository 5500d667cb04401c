"""From what a caller writes as `method` to the objects that do the work."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tiepoint.core.errors import TiepointError, check_name
from tiepoint.pipeline import catalogue, roles

# A name, an options object, "detector+refiner+descriptor", or a sequence of names and objects.
MethodLike: TypeAlias = str | roles.Detector | roles.Descriptor | Sequence[Any]

_ROLES: dict[str, tuple[dict[str, catalogue.Entry], type]] = {
    "detector": (catalogue.DETECTORS, roles.Detector),
    "refiner": (catalogue.REFINERS, roles.Refiner),
    "descriptor": (catalogue.DESCRIPTORS, roles.Descriptor),
    "matcher": (catalogue.MATCHERS, roles.Matcher),
    "filter": (catalogue.FILTERS, roles.Filter),
}


@dataclass(frozen=True)
class Method:
    """A detector, its refiners in order, and a descriptor."""

    detector: roles.Detector
    refiners: tuple[roles.Refiner, ...]
    descriptor: roles.Descriptor

    @property
    def name(self) -> str:
        """As a caller would write it."""
        refiners = [refiner.name for refiner in self.refiners if refiner.name != "orientation"]
        return "+".join([self.detector.name, *refiners, self.descriptor.name])


def resolve(role: str, part: Any) -> Any:
    """The options object for one name or object in a role."""
    entries, protocol = _ROLES[role]
    if isinstance(part, protocol) and not isinstance(part, type):
        return part
    check_name(role, part, entries)
    return entries[part]()


def resolve_method(method: MethodLike) -> Method:
    """A whole chain. A missing detector or descriptor is the default one."""
    if isinstance(method, str):
        parts: list[Any] = [part.strip() for part in catalogue.SHORTHANDS.get(method, method).split("+")]
    else:
        parts = list(method) if isinstance(method, Sequence) else [method]
    if not parts:
        raise TiepointError("the method is empty; name a detector and a descriptor, as in 'dog+tienet'")
    if len(parts) == 1 and not _plays("detector", parts[0]):
        if not _plays("descriptor", parts[0]):
            check_name("method", parts[0], catalogue.DETECTORS | catalogue.DESCRIPTORS)
        parts.insert(0, "dog")
    if len(parts) == 1 or _plays("refiner", parts[-1]):
        parts.append("tienet")
    detector = resolve("detector", parts[0])
    refiners = [resolve("refiner", part) for part in parts[1:-1]]
    if not detector.upright and not any(refiner.orients for refiner in refiners):
        refiners.append(resolve("refiner", "orientation"))
    return Method(detector, tuple(refiners), resolve("descriptor", parts[-1]))


def _plays(role: str, part: Any) -> bool:
    entries, protocol = _ROLES[role]
    return part in entries if isinstance(part, str) else isinstance(part, protocol)
