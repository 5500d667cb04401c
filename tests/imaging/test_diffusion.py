import numpy as np
import pytest
from scenes import texture
from scipy import ndimage

from tiepoint.core.image import Image
from tiepoint.imaging.blur import gaussian_taps
from tiepoint.imaging.diffusion import DECAY, SMOOTHING, NonlinearSpace, contrast_of, cycle
from tiepoint.imaging.octaves import CAMERA_BLUR, octaves
from tiepoint.imaging.scale_space import PreparedImage

pytestmark = pytest.mark.kernels


def blurred(image, sigma):
    side = gaussian_taps(sigma)
    for axis in range(2):
        image = ndimage.correlate1d(image, np.r_[side[:0:-1], side], axis, mode="mirror")
    return image


def levels_of(space):
    """Each octave's levels, put together from its tiles."""
    levels = {o: np.empty((o.count - 1, o.height, o.width)) for o in octaves(*space.size)}

    def keep(tile):
        own = tile.levels[: tile.octave.count - 1, tile.inset :, tile.inset :]
        levels[tile.octave][:, tile.y :, tile.x :][:, : tile.height, : tile.width] = own[
            :, : tile.height, : tile.width
        ]

    space.sweep(keep)
    return levels


def plain_octave(image, octave, contrast):
    sigmas, image = octave.sigma(np.arange(octave.count - 1)), np.pad(image, 48, "reflect")
    levels = [blurred(image, SMOOTHING)]
    for sigma, time in zip(sigmas, np.diff((sigmas / octave.step) ** 2 / 2), strict=False):
        k = contrast * octave.step * DECAY ** np.log2(sigma / 1.6)
        g = 1 / (1 + (np.hypot(*np.gradient(levels[-1])) / k) ** 2)
        for step in cycle(time):
            flows = [
                (np.roll(image, s, a) - image) * (np.roll(g, s, a) + g) / 2 for s in (-1, 1) for a in (0, 1)
            ]
            image = image + step * sum(flows)
        levels.append(blurred(image, SMOOTHING))
    return np.array(levels)[:, 48:-48, 48:-48]


@pytest.mark.parametrize("shape", [(50, 601), (230, 37)])
def test_tiles_agree_with_plain_diffusion_of_the_whole(shape):
    space = PreparedImage(Image(texture(shape))).derived(NonlinearSpace)
    source = blurred(np.float64(space.grey), np.sqrt(0.8**2 - CAMERA_BLUR**2))
    for octave, levels in levels_of(space).items():
        expected = plain_octave(source, octave, space.contrast)
        np.testing.assert_allclose(levels, expected, atol=2e-5)
        source = expected[octave.seed, ::2, ::2]


@pytest.mark.parametrize("time", [0.1, 0.25, 0.53, 1.9, 6])
def test_a_cycle_lasts_its_time_and_amplifies_no_frequency(time):
    steps = cycle(time)
    assert steps.sum() == pytest.approx(time)
    assert abs(np.prod(1 - np.outer(steps, np.linspace(0, 8, 200)), axis=0)).max() <= 1 + 1e-9
    assert (len(steps) - 1) * len(steps) / 12 < time  # one step fewer could not reach it


def test_noise_fades_while_an_edge_stays_sharp():
    image = (np.arange(96) >= 48) + np.random.default_rng(0).normal(0, 0.03, (64, 96))
    space = PreparedImage(Image(image))
    octave, levels = next(iter(levels_of(space.derived(NonlinearSpace)).items()))
    linear = blurred(space.grey, octave.sigma(len(levels) - 1))
    assert np.diff(levels[-1].mean(0)).max() > 2.5 * np.diff(linear.mean(0)).max()
    assert levels[-1][:, :36].std() < 0.2 * space.grey[:, :36].std()


def test_the_contrast_is_a_percentile_of_the_gradients_whichever_way_up(camera):
    grey = np.float32(camera[:, :401] / 255)
    lengths = np.hypot(*np.gradient(blurred(grey, SMOOTHING)))
    assert contrast_of(grey) == pytest.approx(np.percentile(lengths, 70), rel=0.1)
    assert contrast_of(np.rot90(grey)) == pytest.approx(contrast_of(grey), rel=1e-3)
