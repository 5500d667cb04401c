"""What each kind of method must offer, and what it may. A method is a frozen dataclass of its options."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.core.matches import Matches
from tiepoint.imaging.scale_space import ScaleSpace


@runtime_checkable
class Detector(Protocol):
    """Finds all candidates; masks, ranking and the budget come after it.

    Unless it is `upright` or a refiner orients them, its frames then turn to their dominant gradients.
    """

    @property
    def name(self) -> str: ...
    @property
    def upright(self) -> bool: ...
    def detect(self, space: ScaleSpace) -> Keypoints: ...


@runtime_checkable
class Refiner(Protocol):
    """Changes frames. It keeps their order, and may drop or repeat keypoints."""

    @property
    def name(self) -> str: ...
    @property
    def orients(self) -> bool: ...
    def refine(self, space: ScaleSpace, keypoints: Keypoints) -> Keypoints: ...


@runtime_checkable
class Descriptor(Protocol):
    """Gives one row for each keypoint. `ratio` is its tuned limit for the ratio test."""

    @property
    def name(self) -> str: ...
    @property
    def metric(self) -> str: ...
    @property
    def ratio(self) -> float: ...
    def describe(self, space: ScaleSpace, keypoints: Keypoints) -> np.ndarray: ...


@runtime_checkable
class Matcher(Protocol):
    """Pairs two sets of features. `images` is `None` when the caller has only features."""

    @property
    def name(self) -> str: ...
    def match(
        self,
        a: Features,
        b: Features,
        *,
        ratio: float,
        mutual: bool,
        images: tuple[ScaleSpace, ScaleSpace] | None,
    ) -> Matches: ...


@runtime_checkable
class Filter(Protocol):
    """Says which matches deserve to reach the estimator, as an (M,) mask."""

    @property
    def name(self) -> str: ...
    def keep(self, a: Keypoints, b: Keypoints, matches: Matches) -> np.ndarray: ...


def steps_of(detector: Detector) -> Sequence[Refiner]:
    """Its `steps`: refiners of its own.

    Those that orient take the place of the default orientation, and the others come before the caller's.
    A caller's refiner of the same class replaces one.
    """
    return getattr(detector, "steps", ())


def finds_regions(detector: Detector) -> bool:
    """Whether it has `regions`, which a descriptor can look its keypoints up in."""
    return hasattr(detector, "regions")


def is_upright_only(part: Detector | Descriptor) -> bool:
    """Whether it has `upright_only` set: it bears turns of up to 45°, so `match` searches for larger ones.

    Such a descriptor ignores frames, and they are not oriented for it.
    """
    return getattr(part, "upright_only", False)


def default_detector_of(descriptor: Descriptor) -> Detector | str | None:
    """Its `default_detector`, for a method that names none. One that needs more than frames has it."""
    return getattr(descriptor, "default_detector", None)


def paired(descriptor: Descriptor, detector: Detector) -> Descriptor:
    """The descriptor to use after a detector. Its `paired_with` may choose another, or refuse."""
    return descriptor.paired_with(detector) if hasattr(descriptor, "paired_with") else descriptor


def negated(descriptor: Descriptor) -> Descriptor | None:
    """What its `negated` gives: a descriptor that reads an image and describes the negative."""
    return descriptor.negated() if hasattr(descriptor, "negated") else None


def trained_for(matcher: Matcher, descriptor: str) -> Matcher:
    """The matcher to use for a descriptor. A learned one's `trained_for` picks its weights, or refuses."""
    return matcher.trained_for(descriptor) if hasattr(matcher, "trained_for") else matcher


def takes_any_descriptor(matcher: Matcher) -> bool:
    """Whether it has no `trained_for`."""
    return not hasattr(matcher, "trained_for")


def is_contextual(part: Matcher | Filter) -> bool:
    """Whether it has `contextual` set: it seeks out matches that agree, so a verdict needs more of them."""
    return getattr(part, "contextual", False)
