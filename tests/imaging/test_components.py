import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tiepoint.detectors.mser import extremal_regions
from tiepoint.imaging.regions.components import NONE, component_tree

pytestmark = pytest.mark.kernels


def masks_of(tree):
    """Each node's pixels, by its number. The outside is left out."""
    places = tree.places[tree.pixel_branches]
    return {
        node: (tree.pixel_levels <= level) & (places >= first) & (places < first + area)
        for node, (level, first, area) in enumerate(
            zip(tree.levels, tree.firsts, tree.moments[:, 0], strict=True)
        )
        if area <= places.size
    }


def plain_components(down, across, least):
    """The level at which each set of pixels first is a component, clear of the rim."""
    pixels = np.arange(len(across) * down.shape[1]).reshape(len(across), -1)
    ends = (
        np.r_[pixels[1:].ravel(), pixels[:, 1:].ravel()],
        np.r_[pixels[:-1].ravel(), pixels[:, :-1].ravel()],
    )
    levels, found = np.r_[down.ravel(), across.ravel()], {}
    for level in np.unique(levels):
        closed = levels <= level
        graph = coo_array((closed[closed], (ends[0][closed], ends[1][closed])), (pixels.size,) * 2)
        count, labels = connected_components(graph, directed=False)
        for mask in labels.reshape(pixels.shape) == np.arange(count)[:, None, None]:
            if least <= mask.sum() == mask[1:-1, 1:-1].sum():
                found.setdefault(mask.tobytes(), level)
    return found


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_the_nodes_are_the_components_at_every_level(seed, least):
    rng = np.random.default_rng(seed)
    (height, width), values = (
        rng.integers(1, 36, 2),
        rng.choice([0, 1, 2, 3, 90, 91, 254, 255], rng.integers(1, 12)),
    )
    down, across = (
        np.uint8(rng.choice(values, shape)) for shape in ((height - 1, width), (height, width - 1))
    )
    tree = component_tree(down, across, least)
    masks = masks_of(tree)
    assert {mask.tobytes(): tree.levels[node] for node, mask in masks.items()} == plain_components(
        down, across, least
    )
    for node, mask in masks.items():
        y, x = np.nonzero(mask)
        assert tree.moments[node].tolist() == [len(x), x.sum(), y.sum(), x @ x, x @ y, y @ y]
        around = [other for other in masks if other != node and masks[other][mask].all()]
        assert tree.parents[node] == around[0] if around else tree.parents[node] not in masks
        children = tree.moments[tree.parents == node, 0]
        assert (
            tree.moments[tree.heirs[node], 0] == children.max() if len(children) else tree.heirs[node] == NONE
        )


@given(st.integers(0, 10**6))
def test_the_tree_survives_any_increasing_grey_map(camera, seed):
    grey = camera[100:164, 200:270] // 4
    curve = np.sort(np.random.default_rng(seed).choice(256, 64, replace=False)).astype(np.uint8)
    plain, mapped = extremal_regions(grey, 4), extremal_regions(curve[grey], 4)
    assert len(plain.levels) > 100
    np.testing.assert_array_equal(mapped.levels, curve[plain.levels])
    for name in ("parents", "heirs", "moments"):
        np.testing.assert_array_equal(getattr(mapped, name), getattr(plain, name))


def test_the_tree_does_not_depend_on_the_image_before(camera):
    trees = []
    for level in (0, 40, 255):
        extremal_regions(np.full((99, 99), level, np.uint8), 4)
        trees.append(extremal_regions(camera[100:164, 200:270] // 4, 4))
    for tree in trees[1:]:
        np.testing.assert_array_equal(tree.moments, trees[0].moments)
