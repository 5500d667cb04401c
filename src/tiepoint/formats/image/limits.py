"""Refusing, by its header, what a file lacks or what is too large to read."""

from tiepoint.core.errors import TiepointError
from tiepoint.core.memory_limit import check_memory
from tiepoint.formats.access import quoted

MAX_PIXELS = 1_000_000_000
MAX_BYTES = 8 << 30  # of an image that is held in memory


def check_size(size: tuple[int, int], bytes_a_pixel: int, name: str = "") -> None:
    """Refuses an image that is to be read whole. The `name` is for a file that is no longer being opened."""
    (width, height), needed = size, size[0] * size[1] * bytes_a_pixel
    head = f"cannot read image {quoted(name)}: " * bool(name)
    if width * height > MAX_PIXELS:
        raise TiepointError(f"{head}its {width} × {height} pixels are over the limit of {MAX_PIXELS:,}")
    if needed > MAX_BYTES:
        raise TiepointError(
            f"{head}its bands need {needed / 2**30:.1f} GiB, over the limit of {MAX_BYTES >> 30} GiB"
        )
    check_memory(needed, f"{head}the image")


def no_such(kind: str, number: int, count: int) -> TiepointError:
    """The error for a page, channel or series beyond the `count` that there are."""
    return TiepointError(f"there is no {kind} {number}: they count from 0 to {count - 1}")
