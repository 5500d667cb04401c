"""`tiepoint features`."""

import json
from typing import Annotated

import typer

import tiepoint as tp
from tiepoint.cli import options


def features(
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="JPEG, PNG, TIFF, WebP, BMP, PNM or HEIC.")],
    outputs: options.Outputs = None,
    method: options.Method = "dog+tienet",
    max_features: options.MaxFeatures = 8000,
    mask: Annotated[str | None, typer.Option(metavar="IMAGE", help="Ignore where this is black.")] = None,
    band: options.Band = None,
    page: options.Page = 0,
    nodata: options.Nodata = None,
    spread: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="From 0, the strongest anywhere, to 1, evenly spread."),
    ] = None,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Detect and describe the features of one image."""
    from tiepoint.formats.text import record
    from tiepoint.pipeline.extract import SPREAD
    from tiepoint.report.words import counted

    options.begin(outputs, [image, mask], threads)
    pixels = options.read(image, band, page, nodata, device)
    spread = SPREAD if spread is None else spread
    found = tp.extract(pixels, method, max_features=max_features, mask=mask, spread=spread, device=device)
    options.write(found, outputs, pixels)
    if as_json:
        typer.echo(json.dumps(record(found, omit=("keypoints", "descriptors"))))
    else:
        kind = f"{found.descriptor}, {found.descriptors.shape[1]} x {found.descriptors.dtype}, {found.metric}"
        typer.echo(f"{counted(len(found), 'feature')} ({kind}) in {pixels.size[0]} x {pixels.size[1]} pixels")
    raise typer.Exit(0 if len(found) else 1)
