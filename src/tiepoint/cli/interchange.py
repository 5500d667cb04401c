"""The options for working with other tools, which `match-all` and `reconstruct` share."""

from typing import Annotated

import typer

Colmap = Annotated[str | None, typer.Option(metavar="FILE", help="Also write a COLMAP database.")]
Hloc = Annotated[str | None, typer.Option(metavar="FOLDER", help="Also write hloc's files there.")]
Camera = Annotated[
    str,
    typer.Option(
        "--camera",
        metavar="CAMERA",
        help="For COLMAP: auto (by EXIF), shared (one for all), fx,fy,cx,cy[,k1,k2,p1,p2[,k3]] or a file.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export or model.")]
Features = Annotated[
    str | None, typer.Option(metavar="FILE", help="Take the features from a COLMAP database or an hloc file.")
]
Matches = Annotated[
    str | None, typer.Option(metavar="FILE", help="With --features, take their matches from such a file too.")
]
