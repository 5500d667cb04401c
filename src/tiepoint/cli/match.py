"""`tiepoint match`."""

import json
from typing import Annotated, Any

import typer

import tiepoint as tp
from tiepoint.cli import options

# What `--json` leaves to `-o result.json`.
BULKY_FIELDS = ("inliers", "keypoints_a", "keypoints_b", "matches")
_SIDE = "An image, or its features (.npz, .key, .oxford)."


def match(
    a: Annotated[str, typer.Argument(metavar="A", help=_SIDE)],
    b: Annotated[str, typer.Argument(metavar="B", help="Likewise. Matrices map A to B.")],
    outputs: options.PairOutputs = None,
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="auto, translation, similarity, affine, homography, fundamental or essential.",
        ),
    ] = "auto",
    effort: Annotated[
        str, typer.Option(metavar="NAME", help="auto tries harder on weak evidence, fast never, max always.")
    ] = "auto",
    cameras: Annotated[
        list[str] | None,
        typer.Option(
            "--camera",
            metavar="CAMERA",
            help="fx,fy,cx,cy[,k1,k2,p1,p2[,k3]] or a file, to get the pose. Once for both images, or twice.",
        ),
    ] = None,
    mask_a: Annotated[str | None, typer.Option(metavar="IMAGE", help="Ignore A where this is black.")] = None,
    mask_b: Annotated[str | None, typer.Option(metavar="IMAGE", help="Ignore B where this is black.")] = None,
    bands: Annotated[
        list[int] | None,
        typer.Option("--band", metavar="N", help="Find features in this band alone, from 0. Once, or twice."),
    ] = None,
    pages: Annotated[
        list[int] | None,
        typer.Option("--page", metavar="N", help="Which image of a multi-page TIFF, from 0. Once, or twice."),
    ] = None,
    nodata: options.Nodata = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="PIXELS", help="An inlier's largest error.  [default: from the noise]"),
    ] = None,
    method: options.Method = "dog+tienet",
    max_features: options.MaxFeatures = 8000,
    matcher: Annotated[str, typer.Option(metavar="NAME", help="How descriptors are paired.")] = "nearest",
    filters: Annotated[
        list[str] | None,
        typer.Option(
            "--filter",
            metavar="NAME",
            help="A match filter in place of the default, or 'none'. May be repeated.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the estimator's random samples.")] = 0,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Find the tie points and the geometry between two images."""
    from tiepoint.compute.threads import run
    from tiepoint.formats.text import record
    from tiepoint.report.words import summary

    options.begin(outputs, [a, b, mask_a, mask_b, *(cameras or ())], threads, report=True)
    intrinsics = _read_cameras(cameras, a, b) if cameras else None
    choices = zip(
        (a, b), _for_each("--band", bands or [None]), _for_each("--page", pages or [0]), strict=True
    )
    sides = run(lambda choice: _read_side(*choice, nodata, device), list(choices))
    found = tp.match(
        *sides,
        method=method,
        matcher=matcher,
        filters=() if filters == ["none"] else filters or None,
        model=model,
        cameras=intrinsics,
        threshold=threshold,
        max_features=max_features,
        masks=(mask_a, mask_b),
        effort=effort,
        seed=seed,
        device=device,
    )
    options.write(found, outputs, sides, intrinsics)
    typer.echo(json.dumps(record(found, omit=BULKY_FIELDS)) if as_json else summary(found))
    raise typer.Exit(0 if found else 1)


def _for_each(option: str, given: list[Any]) -> tuple[Any, Any]:
    if len(given) > 2:
        raise tp.TiepointError(f"give {option} once for both images or once for each, not {len(given)} times")
    return given[0], given[-1]


def _read_side(path: str, band: int | None, page: int, nodata: float | None, device: str) -> Any:
    from tiepoint.formats.loading import SUFFIXES

    if not path.lower().endswith(SUFFIXES):
        return options.read(path, band, page, nodata, device)
    if not isinstance(saved := tp.load(path), tp.Features):
        raise tp.TiepointError(f"{path!r} holds a {type(saved).__name__}, not features")
    return saved


def _read_cameras(given: list[str], a: str, b: str) -> Any:
    from tiepoint.formats.cameras import parse_camera

    first, second = _for_each("--camera", given)
    return parse_camera(first, a), parse_camera(second, b)
