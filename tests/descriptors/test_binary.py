"""BRIEF, ORB, BRISK and FREAK."""

import zlib

import cv2
import numpy as np
import pytest
import skimage.feature
from scenes import about_centre, photograph, transfer, turn

import tiepoint as tp
from tiepoint.core.image import Image
from tiepoint.descriptors import brief, brisk
from tiepoint.descriptors.brief import GEOMETRIES, SIDE, Brief
from tiepoint.descriptors.freak import Freak
from tiepoint.descriptors.orb import OrbDescriptor
from tiepoint.detectors.fast import Fast
from tiepoint.formats.weights.files import Weights, write_weights
from tiepoint.imaging.binary.patterns import all_pairs
from tiepoint.imaging.binary.receptive_fields import PIXEL, read_fields
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.training.fitted.binary import choose_tests


def places(geometry, bits=512):
    """(bits, 2, 2) in pixels."""
    pattern = brief.pattern(geometry, bits)
    return pattern.fields.points[pattern.pairs] / PIXEL


def right_matches(points, descriptors, matrix):
    rows = tp.match_descriptors(*descriptors, metric="hamming", ratio=0.9).indices.T
    return np.sum(np.hypot(*(transfer(matrix, points[0][rows[0]]) - points[1][rows[1]]).T) < 2)


def views(camera, linear):
    matrix = about_centre(camera, linear)
    return (camera, photograph(camera, matrix, 2).clip(0, 255).astype(np.uint8)), matrix


@pytest.mark.kernels
def test_each_bit_compares_its_two_fields(camera):
    space, keypoints = PreparedImage(Image(camera)), tp.detect(camera, "orb", max_features=1100)
    for pattern in (brisk.PATTERN, brief.pattern("II", 128)):
        values = read_fields(space, keypoints, pattern.fields)[:, pattern.pairs]
        expected = np.packbits(values[..., 0] > values[..., 1], axis=1, bitorder="little")
        np.testing.assert_array_equal(pattern.describe(space, keypoints), expected)


def test_briefs_geometries_are_the_papers():
    assert places("I").std() == pytest.approx(SIDE / 12**0.5, rel=0.06)
    assert places("II").std() == pytest.approx(SIDE / 5, rel=0.08)
    assert np.diff(places("III"), axis=1).std() == pytest.approx(SIDE / 10, rel=0.06)
    assert len(np.unique(places("IV").reshape(-1, 2), axis=0)) == 48
    assert not places("V")[:, 0].any()
    for geometry in GEOMETRIES:
        pairs = np.sort(brief.pattern(geometry, 512).pairs)
        assert len(np.unique(pairs, axis=0)) == 512
        assert (pairs[:, 0] < pairs[:, 1]).all()
        assert np.abs(places(geometry)).max() <= SIDE / 2


def test_patterns_never_change():
    """Saved features are matched with new ones of the same name."""
    patterns = [brief.pattern(geometry, bits) for geometry in GEOMETRIES for bits in (128, 256, 512)]
    rows = [pattern.fields.rows[pattern.pairs] for pattern in [*patterns, brisk.PATTERN]]
    rows += [learned.fields.rows[learned.fitted.tensors["pairs"]] for learned in (OrbDescriptor(), Freak())]
    assert zlib.crc32(np.rint(np.concatenate(rows).astype(float) * 7.3).astype("<i4").tobytes()) == 1825612503
    assert (OrbDescriptor().name, Freak().name) == ("orb", "freak")


def test_the_centre_geometry_is_briefs_worst(camera):
    images, matrix = views(camera, 0.9 * turn(8))
    points = [tp.detect(image, Fast(upright=True), max_features=600) for image in images]
    right = {
        geometry: right_matches(
            [found.xy for found in points],
            [
                tp.describe(*side, Brief(geometry=geometry)).descriptors
                for side in zip(images, points, strict=True)
            ],
            matrix,
        )
        for geometry in GEOMETRIES
    }
    assert min(right, key=right.get) == "V"
    assert right["II"] > 150


def test_brief_matches_as_well_as_its_peers(camera):
    images, matrix = views(camera, 0.9 * turn(8))
    ours, opencv, scikit, points = [], [], [], []
    for image in images:
        found = tp.detect(image, Fast(upright=True), max_features=600)
        found = found[((found.xy > 32) & (found.xy < 479)).all(1)]
        points.append(found.xy)
        ours.append(tp.describe(image, found, "brief").descriptors)
        peer = cv2.xfeatures2d.BriefDescriptorExtractor_create()
        opencv.append(peer.compute(image, cv2.KeyPoint_convert(found.xy))[1])
        (peer := skimage.feature.BRIEF(sigma=2)).extract(image, found.xy[:, ::-1].astype(int))
        scikit.append(peer.descriptors)
    ours, *peers = (right_matches(points, rows, matrix) for rows in (ours, opencv, scikit))
    assert ours > 0.9 * max(peers)


@pytest.mark.parametrize("method", ["orb", "brisk", "brisk+symmetric-pairs+freak"])
def test_a_turned_and_zoomed_view_matches_as_well_as_in_opencv(camera, method):
    images, matrix = views(camera, 0.7 * turn(50))
    detector = cv2.ORB_create(1000) if method == "orb" else cv2.xfeatures2d.BRISK_create()
    peer = cv2.xfeatures2d.FREAK_create() if "freak" in method else detector
    points, rows = zip(*(peer.compute(image, detector.detect(image)) for image in images), strict=True)
    ours = [
        tp.extract(image, method, max_features=len(theirs), spread=0)
        for image, theirs in zip(images, points, strict=True)
    ]
    right = right_matches([f.keypoints.xy for f in ours], [f.descriptors for f in ours], matrix)
    assert right > 0.8 * right_matches(list(map(cv2.KeyPoint_convert, points)), rows, matrix) > 50


def test_orbs_learned_tests_are_evener_and_less_alike_than_random_ones(camera):
    values = read_fields(
        PreparedImage(Image(camera)), tp.detect(camera, "orb", max_features=2000), OrbDescriptor.fields
    )
    chance = np.random.default_rng(0).choice(all_pairs(OrbDescriptor.fields)[0], 256, replace=False)
    learned, random = (
        values[:, a] > values[:, b] for a, b in (OrbDescriptor().fitted.tensors["pairs"].T, chance.T)
    )
    assert np.abs(learned.mean(0) - 0.5).mean() < 0.8 * np.abs(random.mean(0) - 0.5).mean()
    assert np.abs(np.corrcoef(learned.T)).mean() < np.abs(np.corrcoef(random.T)).mean()


def test_the_recipe_passes_over_lopsided_and_repeated_tests():
    samples = np.random.default_rng(0).normal(size=(2000, 8))
    samples[:, 6], samples[:, 7] = samples[:, 0], samples[:, 7] + 3
    pairs = np.array([[7, 1], [0, 1], [1, 6], [0, 2], [2, 3], [4, 5], [5, 4]])
    tests = (samples[:, :, None] > samples[:, None])[:, *choose_tests(samples, pairs, 3).T]
    np.testing.assert_allclose(tests.mean(0), 0.5, atol=0.05)
    np.testing.assert_allclose(np.corrcoef(tests.T), np.eye(3), atol=0.1)
    with pytest.raises(tp.TiepointError, match="too few corners"):
        choose_tests(samples[:5], pairs, 3)


def test_freaks_tests_go_from_coarse_to_fine():
    pairs = Freak().fitted.tensors["pairs"]
    assert set(map(tuple, pairs)) < set(map(tuple, all_pairs(Freak.fields)[0]))
    assert (np.diff(Freak.fields.blurs[pairs].reshape(4, -1).mean(1)) < 0).all()


@pytest.mark.parametrize("value", [-1, 43, 0.5])
def test_a_file_whose_tests_name_no_field_is_refused(tmp_path, value):
    weights = Weights({"pairs": np.full((512, 2), value)}, {"role": "fitted", "recipe": "freak"})
    write_weights(weights, path := tmp_path / "freak.safetensors")
    with pytest.raises(tp.TiepointError, match="from 0 to 42"):
        Freak(weights=path)


def test_briefs_options():
    assert len({Brief(geometry=g, bits=n).name for g in GEOMETRIES for n in (128, 256, 512)}) == 15
    for options in ({"geometry": "VI"}, {"bits": 100}):
        with pytest.raises(tp.TiepointError, match=next(iter(options))):
            Brief(**options)
