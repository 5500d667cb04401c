"""`tiepoint demo`."""

from collections.abc import Sequence
from typing import Any

import click

import tiepoint as tp
from tiepoint.cli import options
from tiepoint.cli.outputs import BULKY_FIELDS, PAIR_SUFFIXES, as_line, check_all, free_name, save_all
from tiepoint.core.extras import require


@click.command()
@options.pair_outputs
@options.threads
@options.as_json
def demo(outputs: Sequence[str], as_json: bool) -> int:
    """Match a sample stereo pair and check it against the truth.

    The pair is Middlebury's motorcycle (Scharstein et al., 2014), which comes with scikit-image. Without -o,
    the picture goes to demo.png, or to a numbered name if that is taken.
    """
    from tiepoint.report.words import summary

    samples = require("skimage.data")
    outputs = outputs or [free_name("demo.png", "")]
    check_all(outputs, PAIR_SUFFIXES)
    left, right, disparities = samples.stereo_motorcycle()
    found = tp.match(left, right)
    save_all(found, outputs, (left, right))
    truth = _against_truth(found, disparities) if found else None
    click.echo(as_line(found, BULKY_FIELDS, truth=truth) if as_json else summary(found))
    if truth and not as_json:
        line = "Of {checked:,} tie points with a true disparity, {within_1px:.1%} lie within 1 px of it"
        click.echo((line + " (median {median_error:.2f} px).").format(**truth))
    return 0 if found else 1


def _against_truth(found: Any, disparities: Any) -> dict[str, float]:
    """How far the tie points in the right image are from where the measured disparities put them."""
    import numpy as np

    x, y = np.rint(found.points_a).astype(int).clip(0, np.subtract(disparities.shape[::-1], 1)).T
    dx, dy = (found.points_a - found.points_b).T
    errors = np.hypot(dx - disparities[y, x], dy)
    errors = errors[np.isfinite(errors)]
    return {
        "checked": len(errors),
        "within_1px": float((errors < 1).mean()),
        "median_error": float(np.median(errors)),
    }
