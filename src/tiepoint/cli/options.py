"""The options that several commands share, and what they do with them."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

import tiepoint as tp

Outputs = Annotated[
    list[str] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write a picture (.png, .jpg) or the data (.npz, .json, .csv). May be repeated.",
    ),
]
Method = Annotated[str, typer.Option(metavar="NAME", help="Detector+descriptor; see 'tiepoint methods'.")]
MaxFeatures = Annotated[
    int, typer.Option("--max-features", "-n", metavar="N", help="The most features an image.")
]
Device = Annotated[str, typer.Option(metavar="NAME", help="Where to compute: cpu, or cuda for a GPU.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="The most threads.  [default: all cores]")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON for programs.")]


def begin(outputs: Iterable[str] | None, inputs: Iterable[str | None], threads: int | None) -> None:
    """Caps the threads, and refuses a bad output before any work is done."""
    from tiepoint.formats.access import check_output
    from tiepoint.report.saving import SUFFIXES

    inputs = list(inputs)
    for output in outputs or ():
        check_output(output, SUFFIXES, inputs)
    tp.set_threads(threads)


def write(result: Any, outputs: Iterable[str] | None, images: Any) -> None:
    """Saves a result to each output, and says so on standard error."""
    for output in outputs or ():
        tp.save(result, output, images=images)
        typer.echo(f"wrote {typer.format_filename(output)}", err=True)
