"""What is fixed to the frame shows only where no other frame shows the scene."""

import cv2
import numpy as np
import pytest
from mosaics import texture

import tiepoint as tp

MODES = [{}, {"exposure": False, "blend": False}, {"exposure": False}, {"blend": False}]


def text(rng, height, paper, ink, width=360):
    sheet = np.full((height, width), paper, np.uint8)
    for y in range(20, height, 30):
        words = (
            "".join(rng.choice(list("etaoinshrdlu"), rng.integers(2, 9))) for _ in range(rng.integers(2, 7))
        )
        cv2.putText(sheet, " ".join(words), (12, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, ink, 1, cv2.LINE_AA)
    return sheet


def layout_of(corners, size):
    shifts = tuple(np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]]) for x, y in corners)
    count, canvas = len(corners), tuple((np.max(corners, 0) + size).tolist())
    return tp.Layout(
        model="translation",
        projection="planar",
        size=canvas,
        sizes=(size,) * count,
        transforms=shifts,
        focals=(None,) * count,
    )


def spoilt(scene, corners, size, instrument, *, noise=0.0, quality=None, gains=None, **mode):
    """The pixels of a mosaic that are not the scene's, although some frame shows it there."""
    rng, frames, shown = np.random.default_rng(1), [], np.zeros(scene.shape, bool)
    flaw = 0
    for k, (x, y) in enumerate(corners):
        window = np.s_[y : y + size[1], x : x + size[0]]
        frame, fixed = instrument(scene[window] * (gains[k] if gains else 1.0), k)
        clean, frame = (
            frame,
            (frame + rng.normal(0, noise, frame.shape)).round().clip(0, 255).astype(np.uint8),
        )
        if quality:
            frame = cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)
        frames.append(frame)
        flaw = max(flaw, abs(frame - clean).max())
        shown[window] |= cv2.dilate(np.uint8(fixed), np.ones((3, 3))) == 0
    result = tp.stitch(frames, layout=layout_of(corners, size), **mode)
    height, width = result.image.shape
    assert result.mask.all()
    errors = abs(result.image.astype(float) - scene[:height, :width])
    return np.count_nonzero((errors > 10 + flaw) & shown[:height, :width])


def bars(height, papers):
    rng = np.random.default_rng(5)
    header, footer = (text(rng, height, paper, 255 if paper < 128 else 40) for paper in papers)

    def instrument(frame, k):
        fixed = np.ones(frame.shape, bool)
        fixed[height:-height] = False
        frame[:height], frame[-height:] = header, footer
        frame[4:24, -40:] = papers[0]
        frame[4:24, -40:] -= cv2.putText(np.zeros((20, 40), np.uint8), f"{k}", (9, 16), 0, 0.6, 50)  # a clock
        return frame, fixed

    return instrument


@pytest.mark.parametrize("papers", [(60, 225), (255, 255)])
@pytest.mark.parametrize(
    ("bar", "step", "count", "flaws"),
    [
        (70, 330, 4, {}),
        (30, 420, 2, {}),
        (120, 245, 3, {}),
        (70, 25, 5, {}),
        (50, 377, 3, {"noise": 3.0}),
        (50, 377, 3, {"quality": 75}),
    ],
)
def test_bars_do_not_cover_a_scrolled_page(bar, step, count, flaws, papers):
    page, corners = text(np.random.default_rng(0), 1600, 255, 20), [(0, step * k) for k in range(count)]
    for mode in MODES[:2]:
        assert spoilt(page, corners, (360, 500), bars(bar, papers), **flaws, **mode) == 0


@pytest.mark.parametrize(("bar", "step"), [(70, 420), (120, 440)])
def test_screenshots_are_placed_by_the_page(bar, step):
    page, instrument = text(np.random.default_rng(0), 2600, 255, 20, 480)[:, :360], bars(bar, (60, 225))
    shots = [np.uint8(instrument(1.0 * page[step * k : step * k + 800], k)[0]) for k in range(3)]
    assert np.array_equal(tp.stitch(shots).image[bar:-bar], page[bar : 2 * step + 800 - bar])


def painted(draw, value):
    def instrument(frame, k):
        fixed = draw(np.zeros(frame.shape, np.uint8), k) > 0
        return np.where(fixed, value, frame), fixed

    return instrument


def dust(frame, k):
    specks = np.zeros(frame.shape, np.float32)
    for x, y in (20, 30), (290, 120), (150, 215), (60, 200), (240, 25):
        cv2.circle(specks, (x, y), 6, 1, -1)
    specks = cv2.GaussianBlur(specks, (0, 0), 1.2)
    return frame * (1 - 0.6 * specks), specks > 0.01


def hot_pixels(frame, k):
    fixed = np.zeros(frame.shape, bool)
    fixed[tuple(np.random.default_rng(2).integers(4, (236, 300), (30, 2)).T)] = True
    return np.where(fixed, 255, frame), fixed


INSTRUMENTS = {
    "logo": painted(lambda x, k: cv2.circle(x, (270, 190), 24, 1, -1), 250),
    "timestamp": painted(lambda x, k: cv2.putText(x, f"12:3{k}:07 PM", (8, 225), 0, 0.6, 1, 2), 255),
    "scale bar": painted(lambda x, k: cv2.rectangle(x, (220, 215), (300, 218), 1, -1), 255),
    "side bar": painted(lambda x, k: cv2.rectangle(x, (0, 0), (60, 240), 1, -1), 128),
    "border": painted(lambda x, k: cv2.rectangle(x + 1, (25, 20), (294, 219), 0, -1), 0),
    "aperture": painted(lambda x, k: cv2.circle(x + 1, (160, 120), 125, 0, -1), 3),
    "dust": dust,
    "hot pixels": hot_pixels,
}
GRID = [(190 * x, 140 * y) for y in range(3) for x in range(3)]


def photograph():
    return 40 + 160 * texture((520, 700), 3).astype(float)


@pytest.mark.parametrize("kind", INSTRUMENTS)
def test_an_overlay_gives_way_to_the_scene_in_every_mode(kind):
    for mode in MODES:
        assert spoilt(photograph(), GRID, (320, 240), INSTRUMENTS[kind], noise=1.0, **mode) == 0


def test_a_border_does_not_disturb_the_exposures():
    gains = np.exp(np.random.default_rng(0).permutation(np.linspace(-0.2, 0.2, 9))).tolist()
    assert spoilt(photograph(), GRID, (320, 240), INSTRUMENTS["border"], gains=gains, noise=1.0) == 0


def test_frames_that_hardly_moved_keep_their_scene():
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    assert spoilt(photograph(), corners, (320, 240), INSTRUMENTS["logo"]) == 0


def test_sky_shading_and_a_passer_by_are_no_overlay(monkeypatch):
    scene, corners = photograph(), [(0, 0), (190, 0), (380, 0)]
    scene[:90] = 200
    shading = 1 - 0.3 * (((np.indices((240, 320)).T - (120, 160)) / 200) ** 2).sum(2).T
    frames = [(scene[:240, x : x + 320] * shading).astype(np.uint8) for x, _ in corners]
    frames[1][60:160, 40:80] = 30
    found = tp.stitch(frames, layout=(layout := layout_of(corners, (320, 240)))).image
    monkeypatch.setattr("tiepoint.tasks.stitching.render.rendering.find_overlays", lambda *_: [None] * 3)
    assert np.array_equal(found, tp.stitch(frames, layout=layout).image)


@pytest.mark.filterwarnings("error")
def test_a_frame_without_data_leaves_the_others_as_they_are():
    scene, corners = np.float32(texture((100, 220), 0)), [(0, 0), (50, 0), (100, 0)]
    frames = [scene[:, x : x + 120].copy() for x, _ in corners]
    frames[1][:] = np.nan
    assert np.array_equal(tp.stitch(frames, layout=layout_of(corners, (120, 100))).image, scene)
