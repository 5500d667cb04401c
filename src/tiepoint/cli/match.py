"""`tiepoint match`."""

import json
from typing import Annotated, Any

import typer

import tiepoint as tp
from tiepoint.cli import options

# What `--json` leaves to `-o result.json`.
BULKY_FIELDS = ("inliers", "keypoints_a", "keypoints_b", "matches")
_SIDE = "An image, or an .npz file from 'tiepoint features'."


def match(
    a: Annotated[str, typer.Argument(metavar="A", help=_SIDE)],
    b: Annotated[str, typer.Argument(metavar="B", help="Likewise. Matrices map A to B.")],
    outputs: options.Outputs = None,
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

    options.begin(outputs, [a, b, mask_a, mask_b, *(cameras or ())], threads)
    intrinsics = _read_cameras(cameras, a, b) if cameras else None
    sides = run(_read_side, [a, b])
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
    options.write(found, outputs, sides)
    typer.echo(json.dumps(record(found, omit=BULKY_FIELDS)) if as_json else summary(found))
    raise typer.Exit(0 if found else 1)


def _read_side(path: str) -> Any:
    if not path.lower().endswith(".npz"):
        return tp.read_image(path)
    if not isinstance(saved := tp.load(path), tp.Features):
        raise tp.TiepointError(f"{path!r} holds a {type(saved).__name__}, not features")
    return saved


def _read_cameras(given: list[str], a: str, b: str) -> Any:
    from tiepoint.formats.cameras import parse_camera

    if len(given) > 2:
        raise tp.TiepointError(f"give --camera once for both images or once for each, not {len(given)} times")
    return parse_camera(given[0], a), parse_camera(given[-1], b)
