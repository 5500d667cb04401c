"""From unordered images to one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from tiepoint.core.errors import TiepointError, check_name
from tiepoint.core.image import ImageLike
from tiepoint.formats.access import PathLike
from tiepoint.formats.image.source import ImageSource
from tiepoint.geometry.acceptance import MOSAIC
from tiepoint.imaging.warping.resampling import CHOICES
from tiepoint.pipeline.method import MethodLike
from tiepoint.pipeline.options import FiltersLike, MasksLike, MatcherLike, MatchOptions, masks_for
from tiepoint.tasks.graph import connected
from tiepoint.tasks.stitching.adjust.canvas import check_canvas, lay_out
from tiepoint.tasks.stitching.adjust.layout import PROJECTIONS, Layout
from tiepoint.tasks.stitching.adjust.look_alikes import look_alikes
from tiepoint.tasks.stitching.adjust.motion import MOTIONS, solve
from tiepoint.tasks.stitching.panorama import Panorama
from tiepoint.tasks.stitching.register.overlaps import Overlap, find_overlaps
from tiepoint.tasks.stitching.render.drawing import draw
from tiepoint.tasks.stitching.tiles import alike, is_measured, is_read_here, label, names_of, read_all


def stitch(
    images: Iterable[ImageLike],
    *,
    motion: str = "auto",
    projection: str = "auto",
    exposure: bool | None = None,
    blend: bool | None = None,
    crop: bool = False,
    layout: Layout | PathLike | None = None,
    interpolation: str = "auto",
    method: MethodLike = "dog+tienet",
    matcher: MatcherLike = "nearest",
    filters: FiltersLike = None,
    max_features: int = 6000,
    masks: MasksLike = None,
    effort: str = "auto",
    seed: int = 0,
) -> Panorama:
    """Joins overlapping images, given in any order, into one of their own type and channels.

    Of separate groups, the largest is shown; the result names the others, and each image that is left out.

    Args:
        motion: "rotation" for a camera that turned in place; "flat" for a flat scene, or one of its models
            "translation", "similarity", "affine" and "homography". "auto" takes the simplest that fits.
            A named one is drawn even if it fits badly.
        projection: "planar", "cylindrical" or "spherical". "auto" is the first that stretches little.
        exposure: even out brightness, colour and vignetting. Without it, only overlaps are ever changed.
        blend: hide the seams. Without it, each pixel comes from one image. By default, this and `exposure`
            are for photographs alone: deep, georeferenced or calibrated data keeps its values.
        crop: keep the largest rectangle that has no empty pixel.
        layout: an earlier result's `.layout`, or its file, to place these images without matching them.
        interpolation: "cubic" or "nearest". "auto" is cubic, except in bands that hold classes.
        masks: one, or `None`, for each image. They say where to match, and all pixels are drawn.
        effort: "fast" matches small copies, with at most 1,200 features. While images are apart, "auto" goes
            on to larger ones, and "max" then to all the further attempts of `match`.
        method, matcher, filters, max_features, seed: as for `match`.

    Returns:
        The image and its layout; false, with the reason, if no two images overlap or no model fits.

    Example:
        >>> tp.stitch(["left.jpg", "middle.jpg", "right.jpg"]).save("view.jpg")
    """
    options = MatchOptions.of(
        method=method, matcher=matcher, filters=filters, max_features=max_features, effort=effort, seed=seed
    )
    check_name("interpolation", interpolation, CHOICES)
    check_name("motion", motion, MOTIONS)
    check_name("projection", projection, ("auto", *PROJECTIONS))
    for name, value in {"exposure": exposure, "blend": blend, "crop": crop}.items():
        if not isinstance(value, (bool, np.bool_)) and (value is not None or name == "crop"):
            raise TiepointError(f"{name} must be True or False, not {value!r}")
    if layout is not None and (motion, projection) != ("auto", "auto"):
        raise TiepointError("a layout has its own motion and projection; give either it or them")
    if projection in PROJECTIONS[1:] and motion not in ("auto", "rotation"):
        raise TiepointError(f"the {projection} projection needs a rotating camera, not the motion {motion!r}")

    read = read_all(images := list(images) if isinstance(images, Iterator) else images)
    names = names_of(read)
    result = Panorama(
        names=names, files=tuple(x.name for x in read), orientations=tuple(x.header.orientation for x in read)
    )
    if layout is None:
        overlaps, textured = find_overlaps(read, masks_for(masks, len(read)), options)
        result = _adjust(result, read, overlaps, textured, motion, projection)
    else:
        result = _reuse(result, read, layout)
    if (layout := result.layout) is None:
        return result
    placed = [read[i] for i in layout.placed]
    tiles = alike(placed, [names[i] for i in layout.placed], interpolation)
    picture = not any(map(is_measured, placed))
    exposure, blend = (picture if given is None else given for given in (exposure, blend))
    lazily = all(map(is_read_here, images))
    layout, canvas, header = draw(layout, tiles, exposure=exposure, blending=blend, crop=crop, lazily=lazily)
    return replace(result, canvas=canvas, header=header, layout=layout)


def _adjust(
    result: Panorama,
    images: Sequence[ImageSource],
    overlaps: list[Overlap],
    textured: list[bool],
    motion: str,
    projection: str,
) -> Panorama:
    """The result with its layout, or with the reason why it has none."""
    sizes = [image.size for image in images]
    reasons = [
        "it overlaps no other image" if rich else "it has too little texture to be matched"
        for rich in textured
    ]
    trusted, implied = np.ones(len(overlaps), bool), "rotation" if projection in PROJECTIONS[1:] else motion
    while groups := connected(len(images), [(one.a, one.b) for one in compress(overlaps, trusted)]):
        members = groups[0]
        rows = np.flatnonzero([one.a in members and one.b in members for one in overlaps])
        inner, extents = [overlaps[row] for row in rows], np.array(sizes)[members]
        local = [replace(one, a=members.index(one.a), b=members.index(one.b)) for one in inner]
        kept, focals = trusted[rows], [images[i].header.focal for i in members]
        fit, kept[trusted[rows]] = solve(list(compress(local, kept)), extents, focals, implied)
        # Pairs that were given up earlier still show which images have look-alikes.
        if not (wrong := look_alikes(fit.estimate, local, kept, extents)).any():
            break
        trusted[rows[wrong]] = False
        for i in {end for one in compress(inner, wrong) for end in (one.a, one.b)}:
            reasons[i] = "it only resembles another image, as a repeated thing does, so its place is unknown"
    else:
        left_out = dict(zip(result.names, reasons, strict=True))
        return replace(result, left_out=left_out, reason="no two images overlap")

    if motion == "auto" and (gap := np.median(fit.pair_errors())) > MOSAIC.misfit * 2 * fit.ties.unit:
        reason = (
            f"the images overlap, but every model leaves them about {gap:.0f} px apart, as with a fisheye "
            "lens or a camera that moved among near things; name a motion to have them drawn even so"
        )
        return replace(result, left_out=dict.fromkeys(result.names, "no layout fits"), reason=reason)
    for number, group in enumerate(groups[1:], 2):
        for i in group:
            reasons[i] = f"it is in group {number}, whose {len(group)} images share no sure tie with group 1"
    used = zip(compress(inner, kept), fit.residuals, strict=True)
    return replace(
        result,
        layout=lay_out(fit, members, sizes, projection),
        left_out={name: reasons[i] for i, name in enumerate(result.names) if i not in members},
        groups=tuple(tuple(result.names[i] for i in group) for group in groups),
        overlaps=tuple(replace(one, residuals=rows.T[: len(one.points_a)]) for one, rows in used),
    )


def _reuse(result: Panorama, images: Sequence[ImageSource], layout: Layout | PathLike) -> Panorama:
    """The result with a given layout, which must suit the images."""
    if isinstance(layout, (str, os.PathLike)):
        layout = Layout.load(layout)
    if not isinstance(layout, Layout):
        raise TiepointError(f"layout must be a result's .layout or its file, not {type(layout).__name__}")
    if len(layout.sizes) != len(images):
        raise TiepointError(f"the layout is for {len(layout.sizes)} images, not {len(images)}")
    for i in layout.placed:
        if images[i].size != layout.sizes[i]:
            sizes = "{} × {}, but the layout's is {} × {}".format(*images[i].size, *layout.sizes[i])
            raise TiepointError(f"{label(result.names[i])} is {sizes}")
    check_canvas(layout, *layout.size, "solve it again")
    absent = [name for name, matrix in zip(result.names, layout.transforms, strict=True) if matrix is None]
    group = tuple(result.names[i] for i in layout.placed)
    left_out = dict.fromkeys(absent, "the layout has no place for it")
    return replace(result, layout=layout, groups=(group,), left_out=left_out)
