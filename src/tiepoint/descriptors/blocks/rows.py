"""From patches to rows of bytes: stretching, normalising, projecting and rounding, on blocks of lanes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tiepoint.compute.buffers import aligned, round_up
from tiepoint.compute.kernel import kernel
from tiepoint.compute.memory import item, load, store
from tiepoint.compute.vector import LANES, Vector, splat, to_int, vmax, vmin, vsqrt
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.sampler import Grid, map_patches
from tiepoint.imaging.scale_space import PreparedImage

TOP, MIDDLE = 127, 64  # the fastest nearest-neighbour search takes seven bits
_TYPICAL = 28  # the root mean square of a row's bytes
RADII = 1, 100  # the least and greatest half-width of a useful patch, in σ


def byte_rows(
    space: PreparedImage,
    keypoints: Keypoints,
    grids: Sequence[Grid],
    vectors_of: Callable[[np.ndarray], np.ndarray],
    width: int,
    *,
    gain: float | None = None,
    offset: int = 0,
) -> np.ndarray:
    """(N, width) uint8: `gain` times the (B, width, LANES) vectors of the patches, plus `offset`.

    The default gain suits histograms of length 1.
    """
    scale = gain or histogram_gain(width)

    def words_of(patches: np.ndarray) -> np.ndarray:
        return to_words(vectors_of(patches), scale, offset=offset)

    words = map_patches(space.pyramid, keypoints, grids, words_of, round_up(width, 4) // 4, np.int32)
    return np.ascontiguousarray(words.view(np.uint8)[:, :width])


def to_words(vectors: np.ndarray, gain: float, *, offset: int = 0, top: int = TOP) -> np.ndarray:
    """(B, D, LANES) vectors as int32 words of four bytes."""
    words = np.empty((len(vectors), round_up(vectors.shape[1], 4) // 4, LANES), np.int32)
    _pack_blocks(vectors, float(gain), float(offset), float(top), words)
    return words


def histogram_gain(width: int) -> float:
    """The length in bytes of a histogram with this many bins."""
    return _TYPICAL * math.sqrt(width)


def normalised(
    vectors: np.ndarray, *, clip: float = 1.0, root: bool = False, rounds: int = 1, part: int | None = None
) -> np.ndarray:
    """(B, D, LANES) vectors, brought to length 1 in place. Zeros stay zeros.

    Args:
        clip, rounds: entries are first cut off at this share of the length, so many times.
        root: square roots are then taken, so that L2 distance is Hellinger's.
        part: each run of this many entries is a vector of its own.
    """
    _normalise(vectors.reshape(-1, part or vectors.shape[1], LANES), float(clip), bool(root), rounds)
    return vectors


def projected(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(B, D, LANES) vectors times a (K, D + 1) float32 matrix, whose last column is added; 4 divides K."""
    assert matrix.shape[1] == vectors.shape[1] + 1 and len(matrix) % 4 == 0
    results = aligned((len(vectors), len(matrix), LANES), np.float32)
    _project(vectors, matrix, results)
    return results


@kernel
def stretch(patches: np.ndarray) -> None:
    """Makes each patch span 0 to 1, or be 0 if it is flat."""
    for block in range(len(patches)):
        patch = patches[block]
        low = high = load(patch, 0)
        for at in range(0, patch.size, LANES):
            low, high = vmin(load(patch, at), low), vmax(load(patch, at), high)
        gain = 1 / vmax(high - low, 1e-6)
        for at in range(0, patch.size, LANES):
            store(patch, at, (load(patch, at) - low) * gain)


@kernel(inline=True)
def cut_off(vector: np.ndarray, clip: float, root: bool) -> Vector:
    """Cuts entries off at `clip` of the length, perhaps takes their roots, and returns the new length."""
    squares = total = splat(1e-20)
    for at in range(0, vector.size, LANES):
        squares += load(vector, at) * load(vector, at)
    ceiling = vsqrt(squares) * clip
    for at in range(0, vector.size, LANES):
        value = vmin(load(vector, at), ceiling)
        value = vsqrt(value) if root else value
        store(vector, at, value)
        total += value * value
    return vsqrt(total)


@kernel(inline=True)
def pack(vector: np.ndarray, gain: Vector, offset: float, top: float, words: np.ndarray) -> None:
    """Rounds to bytes from 0 to `top`, four to a word. The last entry fills any spare bytes."""
    for word in range(len(words)):
        packed = splat(0)
        for byte in range(4):
            value = load(vector, min(4 * word + byte, len(vector) - 1) * LANES) * gain + (offset + 0.5)
            packed |= to_int(vmin(vmax(value, 0), top)) << 8 * byte
        store(words, word * LANES, packed)


@kernel
def _pack_blocks(vectors: np.ndarray, gain: float, offset: float, top: float, words: np.ndarray) -> None:
    for block in range(len(vectors)):
        pack(vectors[block], splat(gain), offset, top, words[block])


@kernel
def _normalise(vectors: np.ndarray, clip: float, root: bool, rounds: int) -> None:
    for block in range(len(vectors)):
        vector, length = vectors[block], splat(1.0)
        for left in range(rounds, 0, -1):
            length = cut_off(vector, clip, root and left == 1)
        gain = 1 / length
        for at in range(0, vector.size, LANES):
            store(vector, at, load(vector, at) * gain)


@kernel
def _project(vectors: np.ndarray, matrix: np.ndarray, results: np.ndarray) -> None:
    width = matrix.shape[1]
    for block in range(len(vectors)):
        vector, result = vectors[block], results[block]
        for row in range(0, len(matrix), 4):
            a = b = c = d = splat(0.0)
            for k in range(width):
                value, at = load(vector, k * LANES) if k < width - 1 else splat(1.0), row * width + k
                a, b = a + value * item(matrix, at), b + value * item(matrix, at + width)
                c, d = c + value * item(matrix, at + 2 * width), d + value * item(matrix, at + 3 * width)
            for k in range(4):
                store(result, (row + k) * LANES, (a, b, c, d)[k])


def rimmed_grid(n: int, radius: float, blur: float = 0.6, rim: int = 1) -> Grid:
    """n × n samples over ±`radius` σ, and a rim around them. `blur` is in samples."""
    step = 2 * float(radius) / n
    return Grid.square(n + 2 * rim, step * (n / 2 + rim), blur * step)
