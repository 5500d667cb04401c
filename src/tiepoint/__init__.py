"""Tie points between photographs, and the geometry that they prove.

Names load on first use, so importing the package costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from tiepoint.compute.threads import set_threads as set_threads
    from tiepoint.core.camera import Camera as Camera
    from tiepoint.core.errors import TiepointError as TiepointError
    from tiepoint.core.features import Features as Features
    from tiepoint.core.geometry import Geometry as Geometry
    from tiepoint.core.image import Image as Image
    from tiepoint.core.keypoints import Keypoints as Keypoints
    from tiepoint.core.matches import Matches as Matches

_HOMES = {
    "Camera": "core.camera",
    "Features": "core.features",
    "Geometry": "core.geometry",
    "Image": "core.image",
    "Keypoints": "core.keypoints",
    "Matches": "core.matches",
    "TiepointError": "core.errors",
    "set_threads": "compute.threads",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tiepoint' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"tiepoint.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
