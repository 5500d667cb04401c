"""The grey values of an image that may be too large for memory, a window at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tiepoint.compute import threads
from tiepoint.compute.vector import LANES
from tiepoint.core.errors import check_limit
from tiepoint.core.image import Image, ImageLike
from tiepoint.formats.image.opening import open_image
from tiepoint.formats.image.pixels import Pixels, is_huge
from tiepoint.formats.image.source import ImageSource
from tiepoint.imaging.blur import gaussian_taps
from tiepoint.imaging.intensity import BRIGHTEST, DARKEST, block_range, read_grey
from tiepoint.imaging.octaves import CAMERA_BLUR
from tiepoint.imaging.tones import Tones
from tiepoint.imaging.working_floats import block_means

_MOST_PIXELS = 10**11  # five times a large scanned slide
_PIECE = (512, 2048)
_SAMPLED_ROWS = 64


@dataclass(frozen=True, eq=False)
class GreyReader:
    """(H, W) float32 `Pixels`: the mean of some planes' grey values, with NaN for no data.

    Attributes:
        interpret: from a plane's window to an image, which says what its channels mean.
        orientation: as of an `Image`.
        mask: (H, W) bool; outside it there is no data.
        tones, span: a correction of the values, and the two that then become 0 and 1.
    """

    planes: Sequence[Pixels]
    interpret: Callable[[np.ndarray], Image] = Image
    orientation: int = 1
    mask: np.ndarray | None = None
    tones: Tones = Tones()  # noqa: RUF009
    span: tuple[float, float] | None = None

    @classmethod
    def of(cls, source: ImageSource, numbers: np.ndarray | None = None) -> "GreyReader":
        """A reader of some planes of a source; by default, of its first frame."""
        check_limit(math.prod(source.size), _MOST_PIXELS, "pixels")
        planes = source.matched(source.frames()[0] if numbers is None else numbers).tolist()
        return cls([source.plane(number) for number in planes], source.interpret, source.header.orientation)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.planes[0].shape[:2]

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.shape[1], self.shape[0]

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32)

    @property
    def huge(self) -> bool:
        """Whether the image is too large to be matched whole."""
        return is_huge(self.shape)

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        grey = self._read(self.planes[0][window])
        for plane in self.planes[1:]:
            grey += self._read(plane[window])
        if self.mask is not None:
            grey[~self.mask[window]] = np.nan
        self.tones.apply(grey)
        if self.span:
            grey -= self.span[0]
            grey *= 1 / (self.span[1] - self.span[0])
            np.clip(grey, DARKEST, BRIGHTEST, out=grey)
        return grey

    def image(self) -> Image:
        """The whole, for an image that is not huge."""
        single = len(self.planes) == 1 and self.mask is None
        return self.interpret(self.planes[0][:, :]) if single else Image(self[:, :])

    def normalised(self) -> "GreyReader":
        """A reader on the scale that `intensity` would give the whole image."""
        result, span = self, self._span()
        if self.planes[0].dtype.itemsize > 1:
            rows = np.linspace(0, self.shape[0] - 1, _SAMPLED_ROWS).astype(int).tolist()
            if tones := Tones.of(np.vstack([self[y : y + 1, :] for y in rows]), *span):
                span = (result := replace(self, tones=tones))._span()
        return replace(result, span=span if span[0] < span[1] else (0, 1))

    def reduced(self, step: int) -> np.ndarray:
        """The means of `step` × `step` blocks."""
        return self._shrunk(step, lambda y0, y1, x0, x1: block_means(self[y0:y1, x0:x1][None], step)[0])

    def decimated(self, step: int) -> "GreyReader":
        """Every `step`th pixel, as sharp as a camera's at that size."""
        side = gaussian_taps(CAMERA_BLUR * math.sqrt(step**2 - 1))
        taps, reach = np.r_[side[:0:-1], side], len(side) - 1

        def piece(y0: int, y1: int, x0: int, x1: int) -> np.ndarray:
            wanted = np.array([[y0 - reach, y1 + reach], [x0 - reach, x1 + reach]])
            found = wanted.clip(0, np.array(self.shape)[:, None])
            grey = np.pad(self[slice(*found[0]), slice(*found[1])], abs(wanted - found), "reflect")
            for length in y1 - y0, x1 - x0:
                windows = sliding_window_view(grey, len(taps), 0)[:length:step]
                grey = np.einsum("yxk,k->yx", windows, taps).T.copy()
            return grey

        return GreyReader([self._shrunk(step, piece)])

    def _read(self, pixels: np.ndarray) -> np.ndarray:
        grey = np.empty(pixels.shape[:2], np.float32)
        read_grey(self.interpret(pixels), slice(None), grey)
        return grey

    def _pieces(self, step: int) -> list[tuple[int, int, int, int]]:
        rows, columns = (
            threads.spans(n, step * -(-k // step)) for n, k in zip(self.shape, _PIECE, strict=True)
        )
        return [(*down, *across) for down in rows for across in columns]

    def _shrunk(self, step: int, piece: Callable[[int, int, int, int], np.ndarray]) -> np.ndarray:
        result = np.empty([-(-length // step) for length in self.shape], np.float32)

        def work(box: tuple[int, int, int, int]) -> None:
            top, bottom, left, right = (-(-edge // step) for edge in box)
            with np.errstate(all="ignore"):
                result[top:bottom, left:right] = piece(*box)

        threads.run(work, self._pieces(step))
        return result

    def _span(self) -> tuple[float, float]:
        """The lowest maximum and the highest minimum of the 2×2 blocks, as in `intensity`."""

        def extremes(box: tuple[int, int, int, int]) -> tuple[float, float]:
            grey = self[box[0] : box[1] + 1, box[2] : box[3] + 1]
            flat = np.concatenate([grey.ravel(), np.zeros(LANES, np.float32)])  # the last vector hangs over
            return block_range(flat, grey.shape[1], len(grey), 0, len(grey))

        lows, highs = zip(*threads.run(extremes, self._pieces(1)), strict=True)
        return float(min(lows)), float(max(highs))


def read_unless_huge(image: ImageLike) -> Image | GreyReader:
    """An image's first page: whole, or else its grey values in windows."""
    if isinstance(image, Image) and not is_huge(image.size):
        return image
    source = open_image(image)
    return GreyReader.of(source.page(0)) if source.huge else source.image()
