"""Reports as a reader uses them."""

import io
import re

import numpy as np
import PIL.Image
import pytest

import tiepoint as tp

ActionChains = pytest.importorskip("selenium.webdriver").ActionChains
pytestmark = pytest.mark.process

NAME = "<img src=x onerror=alert(1)> & \"é 图'<!--<script>.png"
SHIFT = np.array([-70, -20])


@pytest.fixture(scope="module")
def reports(tmp_path_factory, camera):
    """A match, the same on two flat images, and a panorama."""
    folder = tmp_path_factory.mktemp("reports")
    crops = [camera[100 + 20 * k : 380 + 20 * k, 60 + 70 * k : 360 + 70 * k] for k in range(3)]
    images = [tp.Image(crop, name=name) for crop, name in zip(crops, (NAME, "b.png", "c.png"), strict=True)]
    found = tp.match(*images[:2])
    tp.save(found, folder / "match.html", images=images[:2])
    tp.save(found, folder / "flat.html", images=(0 * crops[0] + 240, 0 * crops[1] + 120))
    tp.save(tp.stitch(images), folder / "stitch.html", images=images)
    return folder


@pytest.fixture
def visit(browser, reports):
    yield lambda name: browser.get((reports / f"{name}.html").as_uri())
    assert browser.get_log("browser") == []  # script errors, and anything that the page's policy blocked


def find(browser, selector):
    element = browser.find_element("css selector", selector)
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    return element


def seen(browser, canvas):
    browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
    return np.asarray(PIL.Image.open(io.BytesIO(canvas.screenshot_as_png)).convert("RGB"), float)


def view(browser, canvas):
    return np.array(
        browser.execute_script("const p = arguments[0].pane; return [...p.centre, p.zoom]", canvas)
    )


@pytest.mark.parametrize("name", ["match", "stitch"])
def test_every_pane_is_drawn_and_names_stay_text(browser, visit, name):
    visit(name)
    assert NAME in browser.title and NAME in find(browser, "h1").text
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert not browser.find_elements("css selector", "img:not([src^='data:'])")
    for k in range(len(browser.find_elements("tag name", "canvas"))):
        assert seen(browser, find(browser, f"[data-pane='{k}']")).std() > 15


def test_zooming_one_image_moves_the_other(browser, visit):
    visit("match")
    a, b = find(browser, "[data-pane='0']"), find(browser, "[data-pane='1']")
    ActionChains(browser).move_to_element_with_offset(a, 60, 20).double_click().perform()
    zoomed = view(browser, a)
    ActionChains(browser).drag_and_drop_by_offset(a, -50, 0).perform()
    assert zoomed[2] == 3 and view(browser, a)[0] > zoomed[0] + 5
    np.testing.assert_allclose(view(browser, b) - view(browser, a), [*SHIFT, 0], atol=0.3)
    a.send_keys("0")
    assert view(browser, a).tolist() == view(browser, b).tolist() == [150, 140, 1]


def test_the_wheel_zooms_only_a_picture_that_was_clicked(browser, visit):
    from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

    visit("match")
    canvas = find(browser, "[data-pane='0']")
    for zooms in False, True:
        ActionChains(browser).scroll_from_origin(ScrollOrigin.from_element(canvas), 0, -40).perform()
        seen(browser, canvas)
        assert (view(browser, canvas)[2] > 1) == zooms
        canvas.click()


def test_pointing_at_a_tie_point_gives_both_ends(browser, visit):
    visit("match")
    canvas = find(browser, "[data-pane='0']")
    script = """const p = arguments[0].pane, [x, y] = p.toScreen(p.dots.xy[0]);
        return [x - p.width / 2, y - p.height / 2]"""
    offset = map(round, browser.execute_script(script, canvas))
    ActionChains(browser).move_to_element_with_offset(canvas, *offset).perform()
    texts = [output.text for output in browser.find_elements("css selector", "#tie-points output")]
    a, b = (np.array(re.findall(r"[\d.]+", text), float) for text in texts)
    np.testing.assert_allclose(b - a, [*SHIFT, 0], atol=0.5)


def test_marks_can_be_hidden(browser, visit):
    visit("match")
    canvas = find(browser, "[data-pane='0']")
    assert np.ptp(seen(browser, canvas), axis=2).max() > 100
    find(browser, "input[name=dots]").click()
    assert np.ptp(seen(browser, canvas)[9:-9, 9:-9], axis=2).max() < 10


def test_swipe_blink_and_colours(browser, visit):
    visit("flat")  # the first image is 240 all over, and the second 120
    canvas = find(browser, "#comparison canvas")

    def colour(offset):
        pixels = seen(browser, canvas)
        return pixels[len(pixels) // 3, pixels.shape[1] // 2 + offset]

    np.testing.assert_allclose([colour(-40)[0], colour(40)[0]], [240, 120], atol=3)
    ActionChains(browser).drag_and_drop_by_offset(canvas, 80, 0).perform()
    np.testing.assert_allclose(colour(40), 240, atol=3)
    find(browser, "[data-mode=colours]").click()
    np.testing.assert_allclose(colour(0), [240, 120, 240], atol=3)
    find(browser, "[data-mode=blink]").click()
    levels = set()
    for _ in range(100):
        levels.add(round(colour(0)[0] / 120))
        if len(levels) > 1:
            break
    assert levels == {1, 2}


def test_a_panoramas_pairs_agree_where_they_overlap(browser, visit):
    visit("stitch")
    find(browser, "[data-mode=colours]").click()
    centres = []
    for option in browser.find_elements("tag name", "option"):
        option.click()
        pixels = seen(browser, canvas := find(browser, "#comparison canvas"))
        y, x = np.array(pixels.shape[:2]) // 2
        middle = pixels[y - 80 : y + 80, x - 80 : x + 80]
        assert middle.std() > 10 and np.abs(middle[..., 0] - middle[..., 1]).mean() < 4
        centres.append(tuple(view(browser, canvas)))
    assert len(set(centres)) == len(centres) > 1


def test_a_phone_needs_no_sideways_scrolling(browser, visit):
    metrics = {"width": 380, "height": 800, "deviceScaleFactor": 2, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    try:
        for name in "match", "stitch":
            visit(name)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= 380
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
