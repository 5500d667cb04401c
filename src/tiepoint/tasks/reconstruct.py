"""From photographs to cameras and points: our matches through COLMAP's incremental mapper.

Schönberger and Frahm, "Structure-from-motion revisited", CVPR 2016.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.compute.threads import thread_count
from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import PathLike
from tiepoint.formats.colmap.cameras import axes_of, colmap_from_upright, from_intrinsics
from tiepoint.formats.colmap.export import CameraChoice, check_colmap, is_calibration, write_colmap
from tiepoint.formats.exports import check_apart, check_folder, placing
from tiepoint.formats.extras import require
from tiepoint.formats.images import write_picture
from tiepoint.formats.models import Model, Shot, write_cameras, write_ply
from tiepoint.formats.store import Photo, Store
from tiepoint.report.model import draw_model
from tiepoint.tasks.collection.run import match_all
from tiepoint.tasks.collection.sources import find_files
from tiepoint.tasks.collection.stages import Progress

STORE = "project.db"
DATABASE, SPARSE, CAMERAS, POINTS, PICTURE = "colmap.db", "sparse", "cameras.json", "points.ply", "model.png"
FILES = DATABASE, SPARSE, CAMERAS, POINTS, PICTURE


def reconstruct(
    photos: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    camera: CameraChoice = "auto",
    store: PathLike | None = None,
    overwrite: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
    **matching: Any,
) -> Model:
    """The largest model that the photographs give. Without one, nothing but the store is written.

    Args:
        photos: a folder, with its subfolders, or a list of files and folders.
        output: a folder for cameras.json, points.ply, model.png, colmap.db, and COLMAP's models in sparse/.
        camera: as in `write_colmap`. A calibration is held fixed.
        store: where the matching is kept, so that a rerun resumes; by default project.db in `output`.
        overwrite: replace an earlier model's files. Without it, they are refused.
        matching: any other options of `match_all`.
    """
    pycolmap = require("pycolmap")
    check_folder(output, FILES, overwrite)
    folder = Path(output)
    photos = list(photos) if isinstance(photos, Iterable) and not isinstance(photos, str) else photos
    store = folder / STORE if store is None else store
    root, names = find_files(photos)
    if folder.resolve().is_relative_to(root.resolve()):
        # A model may lie among the photographs, but its picture is not one of them.
        own = (folder / PICTURE).resolve() if (folder / POINTS).exists() else None
        root, names = find_files(photos := [root / x for x in names if (root / x).resolve() != own])
    check_apart([folder / x for x in FILES], [store, camera, *matching.values(), *map(root.joinpath, names)])
    with placing(folder, (), overwrite):  # which makes the folder
        check_colmap(folder / DATABASE, names, camera, overwrite)
    matched = match_all(photos, store=store, seed=seed, progress=progress, **matching)

    with placing(folder, FILES, overwrite) as new:
        write_colmap(matched, new / DATABASE, camera=camera)
        models = _map(pycolmap, matched, new, is_calibration(camera), seed, progress or (lambda *_: None))
        model = _model_of(models, matched)
        if not model:
            (new / DATABASE).unlink()
            return model
        for number, each in enumerate(models):
            (new / SPARSE / str(number)).mkdir(parents=True)
            each.write(new / SPARSE / str(number))
        write_cameras(model, new / CAMERAS)
        write_ply(model, new / POINTS)
        write_picture(draw_model(model), new / PICTURE)
    return model


def _map(pycolmap: Any, store: Store, folder: Path, fixed: bool, seed: int, progress: Progress) -> list[Any]:
    """COLMAP's models, largest first."""
    if not store.pair_count:
        return []
    options = pycolmap.IncrementalPipelineOptions(num_threads=thread_count(), random_seed=seed % 2**31)
    options.ba_refine_focal_length = options.ba_refine_extra_params = not fixed
    options.triangulation.ignore_two_view_tracks = len(store.groups[0]) > 2
    total, steps = len(store.photos) - len(store.unconnected), itertools.count(3)
    progress("mapping", 0, total)
    with _silenced(pycolmap.logging):
        try:
            models = pycolmap.incremental_mapping(
                folder / DATABASE,
                store.root,
                folder / "unordered",
                options,
                # It may start over, so the count is only a guide.
                next_image_callback=lambda: progress("mapping", min(next(steps), total - 1), total),
            )
        except (RuntimeError, ValueError) as error:
            raise TiepointError(f"COLMAP's mapper failed: {error}") from error
    progress("mapping", total, total)
    found = (model for model in models.values() if model.num_points3D())
    return sorted(found, key=lambda model: (-model.num_reg_images(), -model.num_points3D()))


@contextlib.contextmanager
def _silenced(logging: Any) -> Iterator[None]:
    before, logging.minloglevel = logging.minloglevel, logging.FATAL
    try:
        yield
    finally:
        logging.minloglevel = before


def _model_of(models: list[Any], store: Store) -> Model:
    placed = [{image.name: image for image in model.images.values() if image.has_pose} for model in models]
    shots, left_out, alone = {}, dict(store.unreadable), set(store.unconnected)
    for number, photo in enumerate(store.photos):
        home = next((n for n, images in enumerate(placed) if photo.name in images), None)
        if home == 0:
            shots[photo.name] = _shot(placed[0][photo.name], photo)
        elif home:
            left_out[photo.name] = f"it is in a separate model, {SPARSE}/{home}"
        elif number in alone:
            left_out[photo.name] = "it matches no other photograph"
        elif models:
            left_out[photo.name] = "it matches others, but sees too few points of the model"
        else:
            left_out[photo.name] = "it matches others, but no two views are far enough apart to start from"
    points = [point for _, point in sorted(models[0].points3D.items())] if models else []
    xyz = np.array([point.xyz for point in points]).reshape(-1, 3)
    colours = np.array([point.color for point in points], np.uint8).reshape(-1, 3)
    return Model(
        shots, xyz, colours, models[0].compute_mean_reprojection_error() if models else None, left_out
    )


def _shot(image: Any, photo: Photo) -> Shot:
    camera = from_intrinsics(int(image.camera.model), image.camera.params, photo.size, photo.orientation)
    pose = axes_of(colmap_from_upright(photo.size, photo.orientation)).T @ image.cam_from_world().matrix()
    return Shot(camera, photo.size, pose[:, :3], pose[:, 3])
