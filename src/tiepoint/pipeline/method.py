"""From what a caller writes as a method, a matcher or a filter to the objects that do the work."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from os.path import exists
from typing import Any, TypeAlias

from tiepoint.catalogue.entries import DESCRIPTORS, DETECTORS, ENTRIES, SHORTHANDS
from tiepoint.catalogue.entry import Entry
from tiepoint.core.errors import TiepointError, check_name
from tiepoint.formats.access import quoted
from tiepoint.formats.weights.checkpoints import is_weights_file
from tiepoint.networks.runtime.fitted import recipe_of
from tiepoint.networks.runtime.trained import load_network, options_classes
from tiepoint.pipeline import grammar
from tiepoint.pipeline.adapter import adapted, as_given, fits
from tiepoint.roles import ROLES, Descriptor, Detector, Refiner

# A string in the `grammar`, an options object, a weights file, or a sequence of these.
MethodLike: TypeAlias = str | PathLike[str] | Detector | Descriptor | Sequence[Any]


@dataclass(frozen=True)
class Detection:
    """A detector, and its refiners in order."""

    detector: Detector
    refiners: tuple[Refiner, ...]


@dataclass(frozen=True)
class Method(Detection):
    """A detector, its refiners in order, and a descriptor."""

    descriptor: Descriptor

    @property
    def parts(self) -> tuple[Any, ...]:
        """All parts in order, which resolve to the same steps again."""
        return tuple(map(as_given, (self.detector, *self.refiners, self.descriptor)))

    @property
    def name(self) -> str:
        """The method as a caller would write it."""
        own = self.detector.steps
        implied = None if any(step.orients for step in own) else "orientation"
        refiners = [step.name for step in self.refiners if step.name != implied and as_given(step) not in own]
        return "+".join([self.detector.name, *refiners, self.descriptor.name])

    @property
    def upright_only(self) -> bool:
        """Whether it needs to see both images about the same way up."""
        return self.detector.upright_only or self.descriptor.upright_only

    @property
    def oriented(self) -> bool:
        """Whether its frames are meant to rotate with the image."""
        return _oriented(self.detector, self.descriptor)


def resolve(role: str, part: Any) -> Any:
    """The options object for one name with any settings, weights file or object in a role."""
    name, settings = grammar.parse(part)
    if is_weights_file(name):  # first, since a Path has a `match`, and would pass for a matcher
        if role not in (kinds := _driven_by(name)):
            raise TiepointError(f"{quoted(name)} holds a {' and '.join(kinds)}, not a {role}")
        return kinds[role](weights=name)
    if not isinstance(part, (str, type)) and fits(role, part):
        return adapted(role, part)
    _check_known(role, name, ENTRIES[role])
    return grammar.build([ENTRIES[role][name]], settings)[0]


def resolve_method(method: MethodLike) -> Method:
    """A whole method. A missing half is the other's own, as in ORB, or else DoG or tienet."""
    detector, refiners, descriptor = _named_parts(method)
    descriptor = descriptor or resolve("descriptor", "tienet")
    return Method(detector, _all_refiners(detector, refiners, descriptor), descriptor)


def resolve_detection(method: MethodLike) -> Detection:
    """The steps of a method that give its keypoints. It loads no descriptor that the caller left out."""
    detector, refiners, descriptor = _named_parts(method)
    return Detection(detector, _all_refiners(detector, refiners, descriptor))


def plays(role: str, part: Any) -> bool:
    """Whether a name, a weights file or an object can play a role."""
    if is_weights_file(name := grammar.parse(part)[0]):
        return role in _driven_by(name)
    return name in ENTRIES[role] if isinstance(name, str) else fits(role, part)


def halves(shorthand: str) -> list[Entry]:
    """The entries of the detector and the descriptor that a name such as sift stands for."""
    return [DETECTORS[SHORTHANDS[shorthand]], DESCRIPTORS[shorthand]]


def _named_parts(method: MethodLike) -> tuple[Detector, list[Refiner], Descriptor | None]:
    """The detector, the caller's refiners, and the descriptor if the caller or the detector names one."""
    if not (parts := grammar.split(method)):
        raise TiepointError("the method is empty; name a detector and a descriptor, as in 'dog+tienet'")
    name, settings = grammar.parse(parts[0])
    if len(parts) == 1 and isinstance(name, str) and name in SHORTHANDS:
        parts = grammar.build(halves(name), settings)
    elif len(parts) == 1 and not (plays("detector", name) or plays("refiner", name)):
        if not (plays("descriptor", name) or is_weights_file(name)):
            _check_known("method", name, DETECTORS | DESCRIPTORS)
        parts.insert(0, None)
    elif plays("refiner", name):
        parts.insert(0, None)
    first, *rest = parts
    detector = None if first is None else resolve("detector", first)
    last = rest.pop() if rest and not plays("refiner", rest[-1]) else _other_half("descriptor", detector)
    refiners = [resolve("refiner", part) for part in rest]
    descriptor = None if last is None else resolve("descriptor", last)
    if detector is None:
        usual = descriptor and (descriptor.default_detector or _other_half("detector", descriptor))
        detector = resolve("detector", usual or "dog")
    elif descriptor is not None:
        descriptor = adapted("descriptor", descriptor.paired_with(as_given(detector)))
    return detector, refiners, descriptor


def _other_half(role: str, part: Any) -> Any:
    """A detector's own descriptor, or the reverse: itself, the entry of its name, or `None`."""
    if part is None or fits(role, part):
        return part
    name = part.name.partition("@")[0]
    return name if name in DETECTORS and name in DESCRIPTORS else None


def _all_refiners(
    detector: Detector, given: list[Refiner], descriptor: Descriptor | None
) -> tuple[Refiner, ...]:
    """The caller's refiners with the detector's own steps, and an orientation if none is given."""
    own, replaced = [adapted("refiner", step) for step in detector.steps], {type(as_given(x)) for x in given}
    refiners = [step for step in own if not step.orients and type(as_given(step)) not in replaced] + given
    if _oriented(detector, descriptor) and not any(refiner.orients for refiner in refiners):
        refiners += [step for step in own if step.orients] or [resolve("refiner", "orientation")]
    return tuple(refiners)


def _oriented(detector: Detector, descriptor: Descriptor | None) -> bool:
    return not (detector.upright or (descriptor and descriptor.upright_only))


def _driven_by(weights: Any) -> dict[str, Any]:
    """The options class that a weights file drives, for each role that it can play."""
    if entry := DESCRIPTORS.get(recipe_of(weights)):
        return {"descriptor": entry.kind}
    network = load_network(weights)
    general = options_classes(network.architecture, network.role)[0]
    return {role: general for role, base in ROLES.items() if issubclass(general, base)}


def _check_known(kind: str, name: Any, known: dict[str, Entry]) -> None:
    """`check_name`, except that a name from another role is no misspelling."""
    if isinstance(name, type):
        raise TiepointError(
            f"the {kind} is the class {name.__name__}; give its options, as in {name.__name__}()"
        )
    if isinstance(name, str) and name not in known:
        if role := next((role for role, entries in ENTRIES.items() if name in entries), None):
            raise TiepointError(f"unknown {kind} {name!r}: it is a {role}; choose from {', '.join(known)}")
        if exists(f"{name}/model.safetensors"):  # noqa: PTH110
            raise TiepointError(
                f"unknown {kind} {name!r}; for the checkpoint in that folder, write './{name}'"
            )
    check_name(kind, name, known)
