"""The tests of ORB and FREAK (Rublee et al. 2011, section 4.3; Alahi et al. 2012, section 4.2).

All candidate tests run on many oriented keypoints. In the order of how evenly they split those, each is
taken unless it correlates too well with one taken before. The limit is the least that leaves enough tests.
"""

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image
from tiepoint.descriptors.freak import Freak
from tiepoint.descriptors.orb import OrbDescriptor
from tiepoint.imaging.binary.patterns import all_pairs
from tiepoint.imaging.binary.receptive_fields import PIXEL, ReceptiveFields, read_fields
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.pipeline.extract import select_keypoints
from tiepoint.pipeline.method import resolve_detection
from tiepoint.training.fitted.fitting import FittedRecipe, Material, Outcome

_KEYPOINTS = 128  # of each picture
_EVENEST = 0.7  # share of the candidates in the running: lopsided tests correlate with little, and say little
_HALVINGS = 7


def fit_orb(material: Material) -> Outcome:
    """Candidates are all pairs whose 5 × 5 windows do not overlap."""
    pairs, steps = all_pairs(OrbDescriptor.fields)
    pairs, samples = pairs[np.abs(steps).max(1) >= 5 * PIXEL], _samples(material, "orb", OrbDescriptor.fields)
    return {"pairs": choose_tests(samples, pairs, OrbDescriptor.shapes["pairs"][0])}, len(samples)


def fit_freak(material: Material) -> Outcome:
    """Candidates are all pairs. Fields are numbered from the widest, so a low sum is a coarse test."""
    samples = _samples(material, "brisk+symmetric-pairs", Freak.fields)
    pairs = choose_tests(samples, all_pairs(Freak.fields)[0], Freak.shapes["pairs"][0])
    return {"pairs": pairs[np.argsort(pairs.sum(1), kind="stable")]}, len(samples)


def choose_tests(samples: np.ndarray, pairs: np.ndarray, count: int) -> np.ndarray:
    """(count, 2) int16 of the (T, 2) candidate pairs of columns of (N, P) samples, most even first."""
    columns = np.ascontiguousarray(samples[: len(samples) // 64 * 64].T)
    if not columns.size:
        raise TiepointError("the pictures have too few corners to learn from")
    bits = np.array([np.packbits(columns[a] > columns[b]) for a, b in pairs]).view(np.uint64)
    means = _share_set(bits)
    order = np.argsort(np.abs(means - 0.5), kind="stable")[: max(round(_EVENEST * len(pairs)), count)]
    bits, means = bits[order], means[order]
    best, low, high = list(range(count)), 0.0, 1.0  # a limit of 1 refuses nothing
    for _ in range(_HALVINGS):
        limit = (low + high) / 2
        if len(taken := _uncorrelated(bits, means, limit, count)) == count:
            best, high = taken, limit
        else:
            low = limit
    return pairs[order[best]].astype(np.int16)


def _samples(material: Material, detector: str, fields: ReceptiveFields) -> np.ndarray:
    method, parts = resolve_detection(detector), []
    for grey in material.greys:
        space = PreparedImage(Image(grey))
        parts.append(read_fields(space, select_keypoints(space, method, _KEYPOINTS, None), fields))
    return np.concatenate(parts)


def _share_set(bits: np.ndarray) -> np.ndarray:
    return np.asarray(np.bitwise_count(bits).sum(1, dtype=np.uint32) / (64 * bits.shape[1]))


def _uncorrelated(bits: np.ndarray, means: np.ndarray, limit: float, count: int) -> list[int]:
    """Up to `count` rows, greedily, of which no two correlate by more than `limit`."""
    deviations, taken = np.sqrt(means * (1 - means)), np.empty(0, np.intp)
    for row in range(len(bits)):
        # The earliest tests refuse the most, so a few of them go first.
        for others in (taken[:16], taken[16:64], taken[64:]):
            covariances = _share_set(bits[others] & bits[row]) - means[others] * means[row]
            if (np.abs(covariances) >= limit * deviations[others] * deviations[row]).any():
                break
        else:
            if len(taken := np.append(taken, row)) == count:
                break
    return list(taken)


RECIPES = {"orb": FittedRecipe(fit_orb, 500), "freak": FittedRecipe(fit_freak, 500)}
