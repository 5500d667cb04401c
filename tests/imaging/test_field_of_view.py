import numpy as np
import pytest
from scenes import texture

from tiepoint.imaging.field_of_view import field_of_view

Y, X = np.indices((240, 320))
RADII = np.hypot(X - 170, Y - 115)
SCENE = 0.3 + 0.4 * texture(X.shape)


@pytest.mark.parametrize("surround", [0, 1])
def test_the_field_lies_just_inside_an_aperture(surround):
    field = field_of_view(np.where(RADII < 100, SCENE, surround)[::2, ::2], 2, (320, 240))
    assert field[RADII < 88].all() and not field[RADII > 98].any()


def test_the_image_s_own_edge_is_no_rim():
    field = field_of_view(np.where(abs(Y - 120) < 80, SCENE, 0)[::2, ::2], 2, (320, 240))
    assert field[120].all() and field[55:185, 20:-20].all()
    assert not field[:42].any() and not field[198:].any()


@pytest.mark.parametrize(
    "image",
    [
        SCENE,
        0 * SCENE,
        SCENE[:1],
        np.nan * SCENE,
        SCENE * (RADII < 110) * (abs(X - 170) * abs(Y - 115) < 900),
    ],
    ids=["full frame", "blank", "one row", "no data", "a cross"],
)
def test_other_images_have_no_rim(image):
    assert field_of_view(image, 1, image.shape[::-1]) is None
