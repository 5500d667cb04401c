"""From what a caller writes as `method` to the objects that do the work."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from os.path import exists
from typing import Any, TypeAlias

from tiepoint.core.errors import TiepointError, check_name
from tiepoint.formats.access import quoted
from tiepoint.networks.runtime.fitted import recipe_of
from tiepoint.networks.runtime.trained import is_weights_file, load_model
from tiepoint.pipeline import catalogue, roles

# A name, an options object, "detector+refiner+descriptor", or a sequence of names and objects.
# A weights file can stand for any name.
MethodLike: TypeAlias = str | PathLike[str] | roles.Detector | roles.Descriptor | Sequence[Any]

# Each role's names, and the members of its protocol: `isinstance` would take a tenth of FAST's time.
_ROLES = {
    role: (entries, [member for member in vars(protocol) if not member.startswith("_")])
    for role, entries, protocol in (
        ("detector", catalogue.DETECTORS, roles.Detector),
        ("refiner", catalogue.REFINERS, roles.Refiner),
        ("descriptor", catalogue.DESCRIPTORS, roles.Descriptor),
        ("matcher", catalogue.MATCHERS, roles.Matcher),
        ("filter", catalogue.FILTERS, roles.Filter),
    )
}


@dataclass(frozen=True)
class Method:
    """A detector, its refiners in order, and a descriptor."""

    detector: roles.Detector
    refiners: tuple[roles.Refiner, ...]
    descriptor: roles.Descriptor

    @property
    def parts(self) -> tuple[Any, ...]:
        """All of it in order, which resolves to the same steps again."""
        return self.detector, *self.refiners, self.descriptor

    @property
    def name(self) -> str:
        """As a caller would write it."""
        own = roles.steps_of(self.detector)
        implied = None if any(step.orients for step in own) else "orientation"
        refiners = [step.name for step in self.refiners if step.name != implied and step not in own]
        return "+".join([self.detector.name, *refiners, self.descriptor.name])

    @property
    def upright_only(self) -> bool:
        """Whether it needs to see both images about the same way up."""
        return roles.is_upright_only(self.detector) or roles.is_upright_only(self.descriptor)

    @property
    def oriented(self) -> bool:
        """Whether its frames are meant to turn with the image."""
        return not (self.detector.upright or roles.is_upright_only(self.descriptor))


def resolve(role: str, part: Any) -> Any:
    """The options object for one name, weights file or object in a role."""
    entries = _ROLES[role][0]
    if is_weights_file(part):  # first, since a Path has a `match`, and would pass for a matcher
        if role not in (homes := _homes(part)):
            raise TiepointError(f"{quoted(part)} holds a {' and '.join(homes)}, not a {role}")
        return catalogue.Entry("", homes[role])(weights=part)
    if not isinstance(part, (str, type)) and _plays(role, part):
        return part
    _check_known(role, part, entries)
    return entries[part]()


def resolve_method(method: MethodLike, usual: str = "tienet") -> Method:
    """A whole chain. A missing half is the other's own, as in ORB, or else DoG or the `usual` descriptor."""
    if isinstance(method, str):
        parts: list[Any] = _split(catalogue.SHORTHANDS.get(method, method))
    else:
        parts = list(method) if isinstance(method, Sequence) else [method]
    if not parts:
        raise TiepointError("the method is empty; name a detector and a descriptor, as in 'dog+tienet'")
    if len(parts) == 1 and not _plays("detector", parts[0]) and not _plays("refiner", parts[0]):
        if not (_plays("descriptor", parts[0]) or is_weights_file(parts[0])):
            _check_known("method", parts[0], catalogue.DETECTORS | catalogue.DESCRIPTORS)
        return _chain(None, [], parts[0])
    first = None if _plays("refiner", parts[0]) else parts.pop(0)
    if not parts or _plays("refiner", parts[-1]):
        parts.append(first if first is not None and _describes_too(first) else _other_half(first, usual))
    return _chain(first, parts[:-1], parts[-1])


def _chain(first: Any, between: list[Any], last: Any) -> Method:
    """With the detector's own steps, and an orientation if none is given. `first` is `None` if unnamed."""
    detector = None if first is None else resolve("detector", first)
    refiners, descriptor = [resolve("refiner", part) for part in between], resolve("descriptor", last)
    if detector is None:
        usual = roles.default_detector_of(descriptor) or _other_half(descriptor, "dog")
        detector = resolve("detector", usual)
    else:
        descriptor = roles.paired(descriptor, detector)
    own, replaced = roles.steps_of(detector), {type(refiner) for refiner in refiners}
    refiners = [step for step in own if not step.orients and type(step) not in replaced] + refiners
    if Method(detector, (), descriptor).oriented and not any(refiner.orients for refiner in refiners):
        refiners += [step for step in own if step.orients] or [resolve("refiner", "orientation")]
    return Method(detector, tuple(refiners), descriptor)


def _other_half(part: Any, default: str) -> str:
    """The name that a detector shares with its own descriptor, or the other way round."""
    name = str(getattr(part, "name", part)).partition("@")[0]
    return name if name in catalogue.DETECTORS and name in catalogue.DESCRIPTORS else default


def _describes_too(detector: Any) -> bool:
    """Whether a weights file or an options object is a descriptor as well."""
    return (is_weights_file(detector) or not isinstance(detector, str)) and _plays("descriptor", detector)


def _homes(weights: Any) -> dict[str, str]:
    """The options class that a weights file drives, for each role that it can play."""
    if entry := catalogue.DESCRIPTORS.get(recipe_of(weights)):
        return {"descriptor": entry.home}
    model = load_model(weights)
    return (
        catalogue.DRIVEN.get(model.weights.record["network"]["architecture"]) or catalogue.DRIVEN[model.role]
    )


def _check_known(kind: str, name: Any, known: dict[str, catalogue.Entry]) -> None:
    """`check_name`, except that a name from another role is no misspelling."""
    if isinstance(name, type):
        raise TiepointError(
            f"the {kind} is the class {name.__name__}; give its options, as in {name.__name__}()"
        )
    if isinstance(name, str) and name not in known:
        for role, (entries, _) in _ROLES.items():
            if name in entries:
                raise TiepointError(
                    f"unknown {kind} {name!r}: it is a {role}; choose from {', '.join(known)}"
                )
        if exists(f"{name}/model.safetensors"):  # noqa: PTH110
            raise TiepointError(
                f"unknown {kind} {name!r}; for the checkpoint in that folder, write './{name}'"
            )
    check_name(kind, name, known)


def _split(method: str) -> list[str]:
    """The parts between plus signs, apart from those in the path of a weights file."""
    parts: list[str] = []
    for piece in method.split("+"):
        parts.append(piece)
        paths = enumerate("+".join(parts[start:]).strip() for start in range(len(parts)))
        start = next((start for start, path in paths if is_weights_file(path) and exists(path)), -1)  # noqa: PTH110
        parts[start:] = ["+".join(parts[start:])]
    return [part.strip() for part in parts]


def _plays(role: str, part: Any) -> bool:
    if is_weights_file(part):
        return role in _homes(part)
    entries, members = _ROLES[role]
    return part in entries if isinstance(part, str) else all(hasattr(part, member) for member in members)
