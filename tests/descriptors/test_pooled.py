"""The descriptors that transform, pool and normalise, each beside a plain NumPy twin."""

import cv2
import numpy as np
import pytest
import skimage.feature
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

import tiepoint as tp
from tiepoint.descriptors import gloh, lbp, liop, sift, winder_brown
from tiepoint.descriptors.blocks import regions
from tiepoint.descriptors.blocks.counting import Counting
from tiepoint.descriptors.blocks.gradients import direction_bins, rectified_derivatives
from tiepoint.descriptors.blocks.pooling import Pooling
from tiepoint.descriptors.blocks.quadrature import quadrature, quadrature_filters
from tiepoint.descriptors.blocks.rows import histogram_gain, normalised, projected, rimmed_grid, to_words
from tiepoint.imaging.sampler import Grid, from_blocks, sample, to_blocks
from tiepoint.imaging.scale_space import PreparedImage

pytestmark = pytest.mark.kernels
PATCHES = np.random.default_rng(0).random((19, 14, 14), np.float32)


@pytest.fixture(scope="module")
def image(camera):
    return camera[60:317, 140:397]


@pytest.fixture(scope="module")
def space(image):
    return PreparedImage(tp.Image(image))


@pytest.fixture(scope="module")
def keypoints(image):
    found = tp.detect(image, max_features=300)
    return found[(abs(found.xy - 128).max(1) + 20 * found.scales < 128)][:37]


def run(stage, rows):
    return from_blocks(stage(to_blocks(rows.reshape(len(rows), -1))), len(rows))


def channels(transform, patches):
    """(N, n, n, C): every sample as a region of its own."""
    n = patches.shape[-1] - 2 * transform.rim
    return run(Pooling(transform, np.eye(n * n).reshape(-1, n, n)), patches).reshape(len(patches), n, n, -1)


def gradients(patches):
    """Complex, with y up."""
    return patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2] + 1j * (patches[:, :-2, 1:-1] - patches[:, 2:, 1:-1])


def votes(patches, count, quadratic=False):
    g = gradients(patches)[..., None]
    apart = abs(np.angle(g * np.exp(-2j * np.pi * np.arange(count) / count))) * count / (2 * np.pi)
    spline = np.where(apart < 0.5, 0.75 - apart**2, np.maximum(1.5 - apart, 0) ** 2 / 2)
    return abs(g) * (spline if quadratic else np.maximum(1 - apart, 0))


def unit(rows):
    rows = np.float64(rows).reshape(len(rows), -1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def patches_on(space, keypoints, grid):
    side = round(len(grid.points) ** 0.5)
    return sample(space.pyramid, keypoints, [grid]).reshape(-1, side, side)


@pytest.mark.parametrize(("count", "quadratic"), [(8, False), (16, False), (8, True)])
def test_direction_bins_share_out_the_whole_gradient(count, quadratic):
    found = channels(direction_bins(count, quadratic=quadratic), PATCHES)
    assert np.allclose(found, votes(PATCHES, count, quadratic), atol=3e-3)
    assert np.allclose(found.sum(3), abs(gradients(PATCHES)), atol=1e-5)


@pytest.mark.parametrize("count", [6, 8])
def test_rectified_derivatives(count):
    expected = (gradients(PATCHES)[..., None] * np.exp(-2j * np.pi * np.arange(count) / count)).real.clip(0)
    assert np.allclose(channels(rectified_derivatives(count), PATCHES), expected, atol=1e-5)


def test_quadrature_channels_are_rectified_correlations():
    responses = np.stack(
        [signal.correlate(PATCHES, f.conj()[None], "valid") for f in quadrature_filters(1.3)], 3
    )
    signed = np.concatenate([responses.real, responses.imag], 3)
    expected = np.stack([signed, -signed], 4).clip(0).reshape(*signed.shape[:3], 16)
    assert np.allclose(channels(quadrature(1.3), PATCHES), expected, atol=1e-4)


def test_the_filters_are_a_fourth_derivative_and_its_hilbert_pair():
    filters, impulse = quadrature_filters(1.1), np.pad([[1.0]], 4)
    fourth = ndimage.gaussian_filter(impulse, 1.1, (0, 4), mode="constant")
    assert unit([filters[0].real]) @ unit([fourth]).T > 0.99
    wave = np.cos(np.arange(9) * 2 / 1.1 + np.linspace(0, np.pi, 7)[:, None])
    energy = abs(np.einsum("kvu,pu->kp", filters, wave))
    assert np.ptp(energy[0]) < 0.03 * energy[0].mean(), "the energy must not depend on the wave's phase"
    assert energy[1:, 0] / energy[0, 0] == pytest.approx([0.25, 0, 0.25], abs=0.03)  # cos⁴


@given(st.integers(1, 5), st.integers(1, 3), st.integers(1, 19), st.floats(0, 1))
def test_pooling_is_a_weighted_sum_whatever_the_gaps(count, layers, depth, density):
    random = np.random.default_rng(count)
    weights = random.normal(size=(count, layers, 5, 5)) * (random.random((count, layers, 5, 5)) < density)
    patches, transform = random.random((3, layers, 7, 7), np.float32), rectified_derivatives(depth)
    each = channels(transform, patches.reshape(-1, 7, 7)).reshape(3, layers, 5, 5, depth)
    expected = np.einsum("rkvu,nkvuc->nrc", weights, each).reshape(3, -1)
    assert np.allclose(run(Pooling(transform, weights), patches), expected, atol=1e-4)


def test_regions_cover_their_area_once():
    at = regions.places(20)
    assert np.allclose(regions.polar_cells(20, 0.4, 0.7, 1).sum(0)[abs(at) < 0.7], 1)
    assert np.allclose(regions.bilinear_cells(20, 4, 0.4).sum(0)[4:-4, 4:-4], 1)
    centres = regions.ring_centres([0.5], [8])
    bells = regions.gaussians(20, centres, np.full(9, 0.15))
    assert np.allclose((bells * at).sum((1, 2)), centres, atol=5e-3)
    assert np.allclose(regions.gaussians(20, centres, np.full(9, 1e-4)).sum((1, 2)), 1)


def test_normalising_projecting_and_rounding():
    rows, matrix = PATCHES.reshape(19, -1)[:, :30] ** 4, np.random.default_rng(1).random((8, 31), np.float32)
    twice = unit(unit(unit(rows).clip(0, 0.25)).clip(0, 0.25) ** 0.5)
    assert np.allclose(run(lambda b: normalised(b, clip=0.25, root=True, rounds=2), rows), twice, atol=1e-5)
    assert np.allclose(run(lambda b: normalised(b, part=6), rows).ravel(), unit(rows.reshape(-1, 6)).ravel())
    assert np.allclose(run(lambda b: projected(b, matrix), rows), rows @ matrix[:, :-1].T + matrix[:, -1])
    words = np.ascontiguousarray(run(lambda b: to_words(b, 200, offset=-9), rows))
    assert abs(words.view(np.uint8)[:, :30] - (rows * 200 - 9).clip(0, 127)).max() < 0.501


@pytest.mark.parametrize("bins", ["linear", "quadratic"])
def test_sift_with_either_bin_kernel(bins, space, keypoints):
    patches, method = patches_on(space, keypoints, sift.GRID), tp.Sift(bins=bins)
    raw = np.einsum("rvu,nvuc->nrc", sift.CELLS, votes(patches, 8, bins == "quadratic"))
    found = method.describe(space, keypoints)
    assert abs(found - 512 * unit(unit(raw).clip(0, 0.2))).max() < 1


def test_dsp_sift_of_one_size_is_sift_and_of_several_bears_a_wrong_scale(space, keypoints):
    one = tp.DspSift(sizes=1, smallest=1, clip=0.2).describe(space, keypoints)
    assert abs(unit(one) - unit(tp.Sift().describe(space, keypoints))).max() < 0.005
    larger = tp.Keypoints(keypoints.xy, keypoints.frames * 1.5, keypoints.scores)
    plain, pooled = (
        np.linalg.norm(unit(m.describe(space, keypoints)) - unit(m.describe(space, larger)), axis=1).mean()
        for m in (tp.Sift(), tp.DspSift(clip=0.2))
    )
    assert pooled < 0.65 * plain


def test_gloh_is_its_histogram_on_orthogonal_components(space, keypoints):
    mean, components = (np.float64(tp.Gloh().fitted.tensors[name]) for name in ("mean", "components"))
    assert np.allclose(components @ components.T, np.eye(128), atol=2e-3)
    histograms = run(gloh.histograms, patches_on(space, keypoints, gloh.GRID))
    expected = ((histograms - mean) @ components.T * gloh.GAIN + 64).clip(0, 127)
    assert abs(tp.Gloh().describe(space, keypoints) - expected).max() < 0.51


def test_daisy_agrees_with_scikit_image():
    image = ndimage.gaussian_filter(np.random.default_rng(0).random((121, 121)), 3)
    radii = np.array([6, 12, 18])
    dense = skimage.feature.daisy(
        image, 10, ring_radii=list(radii), sigmas=[2, *(radii * 0.33)], normalization="daisy"
    )[2:7, 2:7]
    theirs = dense.reshape(25, 25, 8)[:, 1:]  # from -π with y down; ours from 0 with y up
    points = tp.Keypoints.from_points(np.indices((5, 5))[::-1].reshape(2, -1).T * 10 + 38.5)
    ours = tp.describe(image, points, tp.Daisy(normalise="petals")).descriptors.reshape(25, 25, 8)
    assert np.allclose(np.linalg.norm(ours, axis=2), 127, atol=1.5)
    likeness = np.corrcoef(ours[:, 1:].reshape(25, -1), theirs[..., (4 - np.arange(8)) % 8].reshape(25, -1))
    assert likeness[:25, 25:].diagonal().mean() > 0.85


def test_geometric_blur_of_an_edge_spreads_with_distance():
    image, point = np.tile(np.arange(81) >= 40, (81, 1)) * 1.0, tp.Keypoints.from_points([(39.5, 40)])
    sharp, blurred = (
        tp.describe(image, point, tp.GeometricBlur(alpha=alpha)).descriptors.reshape(38, 6)
        for alpha in (0, 0.5)
    )
    assert not blurred[:, 2:5].any() and blurred[0, 0] > blurred[0, 1] == blurred[0, 5] > 0
    right = 38 - 12  # the outer ring's point that is farthest from the edge
    assert sharp[right, 0] == 0 < blurred[right, 0]


@pytest.mark.parametrize("pooling", winder_brown.POOLINGS)
@pytest.mark.parametrize("transform", winder_brown.TRANSFORMS)
def test_every_winder_brown_combination_finds_its_points_again(transform, pooling, space, keypoints):
    method = tp.WinderBrown(transform=transform, pooling=pooling)
    moved = tp.Keypoints(keypoints.xy + 0.4, keypoints.frames * 1.1, keypoints.scores)
    a, b = (method.describe(space, points) for points in (keypoints, moved))
    count = {"s1": 16, "s2": 17}.get(pooling) or int(pooling[3:])
    assert a.shape[1] == count * (16 if transform == "quadrature" else 8)
    assert ((unit(a) @ unit(b).T).argmax(1) == np.arange(len(a))).mean() > 0.9


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_lbp_codes_are_scikit_images():
    codes = np.array([skimage.feature.local_binary_pattern(p, 8, 1)[1:-1, 1:-1] for p in PATCHES], int)
    assert np.array_equal(run(lbp.codes, PATCHES), codes.reshape(19, -1))
    assert (run(lbp.codes, np.full((1, 5, 5), 0.3)) == 255).all(), "ties give ones"


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_lbp_bins_are_scikit_images_uniform_patterns(space, keypoints):
    found = tp.Lbp(cells=1).describe(space, keypoints)
    patches = patches_on(space, keypoints, rimmed_grid(lbp.SIDE, tp.Lbp().radius, lbp.BLUR))
    codes = [skimage.feature.local_binary_pattern(p, 8, 1, "nri_uniform")[1:-1, 1:-1] for p in patches]
    window = regions.bilinear_cells(lbp.SIDE, 1, 4 / 3).ravel()
    expected = unit([np.bincount(np.int64(c).ravel(), window, 59) ** 0.5 for c in codes]) * histogram_gain(59)
    assert np.median(abs(np.sort(found) - np.sort(expected.clip(0, 127))).max(1)) < 0.6  # in another order


@pytest.mark.parametrize("count", [1, 9, 25])
def test_counting_is_a_weighted_histogram(count):
    random = np.random.default_rng(0)
    bins, weights, codes = np.arange(256) % 7, random.random((count, 5, 5)), random.integers(0, 256, (19, 25))
    expected = np.einsum("rs,nsb->nrb", weights.reshape(count, -1), np.eye(7)[bins[codes]]).reshape(19, -1)
    assert np.allclose(run(lambda b: Counting(bins, weights)(np.uint8(b)), codes), expected, atol=1e-5)


def test_cs_lbp_compares_opposite_points():
    angles = np.pi / 4 * np.arange(8)
    points = [ndimage.shift(PATCHES, (0, np.sin(a), -np.cos(a)), order=1)[:, 1:-1, 1:-1] for a in angles]
    codes = sum((points[k] - points[k + 4] > 0.1) << k for k in range(4))
    assert np.array_equal(run(lambda b: lbp.codes(b, 0.1), PATCHES), codes.reshape(19, -1))


def test_liop_beside_sorting(image, keypoints):
    space = PreparedImage(
        tp.Image(image + np.random.default_rng(0).normal(0, 2, image.shape))
    )  # with no ties
    side, middle = liop.SIDE, (liop.SIDE - 1) / 2
    samples = sample(space.pyramid, keypoints, [tp.Liop().grid])
    squares = np.zeros((len(samples), side, side))
    u, v = np.rint(tp.Liop().grid.points.T * side / (2 * tp.Liop().radius) + middle).astype(int)
    squares[:, v, u] = samples
    at = regions.places(side) * side / 2
    disc = abs(at) < middle - liop.REACH
    around = at[disc] * (1 + liop.REACH / abs(at[disc]) * 1j ** np.arange(4)[:, None]) + middle * (1 + 1j)
    expected = np.zeros((len(samples), 6, 24))
    for square, row, histogram in zip(squares, samples, expected, strict=True):
        near = ndimage.map_coordinates(square, [around.imag, around.real], order=1)
        order = sum(weight * (near[i] > near[i + 1 :]).sum(0) for i, weight in enumerate((6, 2, 1)))
        weights = 1 + (near[:, None] - near > liop.CLEAR * np.ptp(row)).sum((0, 1))
        np.add.at(histogram, (square[disc].argsort().argsort() * 6 // disc.sum(), order), weights)
    assert (unit(tp.Liop().describe(space, keypoints)) * unit((unit(expected) * liop.GAIN).clip(0, 127))).sum(
        1
    ).min() > 0.998


def test_liop_needs_no_angle(space, keypoints):
    turned = tp.Keypoints.from_points(keypoints.xy, scales=keypoints.scales, angles=keypoints.angles + 1)
    a, b = (unit(tp.Liop().describe(space, points)) for points in (keypoints, turned))
    assert np.median((a * b).sum(1)) > 0.97 > 0.8 > np.median(a @ b.T)


def test_patch_distance_is_normalised_correlation(space, keypoints):
    rows = tp.Patch().describe(space, keypoints)
    patches = patches_on(space, keypoints, Grid.square(16, 7.5))
    expected = [cv2.matchTemplate(patch, patches[0], cv2.TM_CCOEFF_NORMED).item() for patch in patches]
    assert np.allclose(1 - ((rows - rows[0]) ** 2).sum(1) / 2, expected, atol=1e-3)


def test_options_that_change_the_rows_change_the_name():
    names = [m.name for m in (tp.Sift(), tp.RootSift(), tp.Daisy(radius=9), tp.WinderBrown(), tp.Gloh())]
    assert names == ["sift", "rootsift", "daisy", "winder-brown", "gloh"]
    assert tp.RootSift(bins="quadratic").name == "rootsift@bins=quadratic"
    assert tp.CsLbp(cells=2, radius=7.5).name == "cs-lbp@radius=7.5,cells=2"
    assert tp.WinderBrown(pooling="s1").name == "winder-brown@pooling=s1"


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("sift", "bins", "cubic"),
        ("dsp-sift", "sizes", 0),
        ("dsp-sift", "largest", 0.5),
        ("daisy", "normalise", None),
        ("geometric-blur", "beta", 0),
        ("winder-brown", "pooling", "s5"),
        ("lbp", "cells", 2.5),
        ("cs-lbp", "threshold", -1),
        ("liop", "radius", float("nan")),
        ("log-polar", "radius", "9"),
    ],
)
def test_bad_options_are_refused(name, option, value):
    with pytest.raises(tp.TiepointError, match=option[:3]):
        tp.methods().descriptors[name](**{option: value})
