"""GLOH's projection: the principal components of its histograms."""

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image
from tiepoint.descriptors.gloh import BINS, GRID, WIDTH, histograms
from tiepoint.imaging.sampler import map_patches
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.pipeline.extract import select_keypoints
from tiepoint.pipeline.method import resolve_detection
from tiepoint.training.fitted.fitting import FittedRecipe, Material, Outcome

_KEYPOINTS = 500  # of a picture, so that dense textures do not dominate


def fit_gloh(material: Material) -> Outcome:
    """The mean and the components, strongest first, at the DoG keypoints of every picture."""
    method, count, total, products = resolve_detection("dog"), 0, np.zeros(BINS), np.zeros((BINS, BINS))
    for grey in material.greys:
        space = PreparedImage(Image(grey))
        keypoints = select_keypoints(space, method, _KEYPOINTS, None)
        rows = map_patches(space.pyramid, keypoints, [GRID], histograms, BINS, np.float64)
        count, total, products = count + len(rows), total + rows.sum(0), products + rows.T @ rows
    if count <= BINS:
        raise TiepointError(f"gloh needs over {BINS} keypoints to learn from, but the pictures have {count}")
    mean = total / count
    variances, axes = np.linalg.eigh(products / count - np.outer(mean, mean))
    components = axes.T[::-1][:WIDTH]
    largest = components[np.arange(WIDTH), abs(components).argmax(1)]
    components *= np.sign(largest)[:, None]  # eigh leaves the signs free
    material.report(
        f"{WIDTH} components keep {variances[-WIDTH:].sum() / variances.sum():.1%} of the variance"
    )
    return {"mean": mean.astype(np.float32), "components": components.astype(np.float16)}, count


RECIPES = {"gloh": FittedRecipe(fit_gloh, 1000)}
