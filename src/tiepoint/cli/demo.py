"""`tiepoint demo`."""

import json
from typing import Any

import typer

import tiepoint as tp
from tiepoint.cli import options
from tiepoint.cli.match import BULKY_FIELDS


def demo(
    outputs: options.PairOutputs = None, threads: options.Threads = None, as_json: options.Json = False
) -> None:
    """Match a sample stereo pair and check it against the truth.

    The pair is Middlebury's motorcycle (Scharstein et al., 2014), which comes with scikit-image. Without -o,
    the picture goes to demo.png.
    """
    from tiepoint.formats.text import record
    from tiepoint.report.words import summary

    try:
        from skimage.data import stereo_motorcycle
    except ImportError:
        raise tp.TiepointError(
            "the demo's photographs need scikit-image: pip install 'tiepoint[demo]'"
        ) from None
    outputs = outputs or ["demo.png"]
    options.begin(outputs, [], threads, report=True)
    left, right, disparities = stereo_motorcycle()
    found = tp.match(left, right)
    options.write(found, outputs, (left, right))
    truth = _against_truth(found, disparities) if found else None
    if as_json:
        typer.echo(json.dumps(record(found, omit=BULKY_FIELDS) | {"truth": truth}))
    else:
        typer.echo(summary(found))
        if truth:
            line = "Of {checked:,} tie points with a true disparity, {within_1px:.1%} lie within 1 px of it"
            typer.echo((line + " (median {median_error:.2f} px).").format(**truth))
    raise typer.Exit(0 if found else 1)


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
