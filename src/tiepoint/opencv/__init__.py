"""OpenCV with a faster SIFT and brute-force matcher: `import tiepoint.opencv as cv2`.

Every other name is OpenCV's own, so the rest of a program runs as it did.
"""

from typing import Any

from tiepoint.compute.threads import set_threads
from tiepoint.core.extras import require
from tiepoint.opencv.matcher import BFMatcher as BFMatcher
from tiepoint.opencv.sift import SIFT as SIFT

SIFT_create = SIFT.create
BFMatcher_create = BFMatcher.create


def setNumThreads(nthreads: int) -> None:
    """Caps the threads of both libraries. 0 is one thread, and a negative number restores the default."""
    require("cv2").setNumThreads(nthreads)
    set_threads(None if nthreads < 0 else max(nthreads, 1))


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [name for name in __dir__() if not name.startswith("_")]
    if name.startswith("__") and name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(require("cv2"), name)


def __dir__() -> list[str]:
    return dir(require("cv2"))
