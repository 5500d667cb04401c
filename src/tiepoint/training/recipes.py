"""Every network that can be trained: its architecture, its data and its loss."""

from dataclasses import replace
from functools import partial
from typing import Any

from tiepoint.core.errors import TiepointError, check_name, check_range
from tiepoint.imaging.patch_layout import PatchLayout
from tiepoint.training.fitted.recipes import FITTED
from tiepoint.training.images.keynet_recipe import KeyNetRecipe
from tiepoint.training.images.lift_recipe import LiftRecipe
from tiepoint.training.images.superpoint_recipe import SuperPointRecipe
from tiepoint.training.images.tilde_recipe import TildeRecipe
from tiepoint.training.images.ucn_recipe import UcnRecipe
from tiepoint.training.matches.filter_recipe import FilterRecipe
from tiepoint.training.matches.matcher_recipe import MatcherRecipe
from tiepoint.training.patches import frame_losses, losses
from tiepoint.training.patches.batch import Augmentation
from tiepoint.training.patches.patch_recipe import PatchRecipe
from tiepoint.training.recipe import Recipe


def _patches(
    network: dict[str, Any], loss: losses.Loss, layout: PatchLayout | None = None, **options: Any
) -> PatchRecipe:
    return PatchRecipe(network=network, loss=loss, layout=layout or PatchLayout(), **options)


def _named(architecture: str, **options: Any) -> dict[str, Any]:
    return {"architecture": architecture, **options}


def _l2net(width: int, **options: Any) -> dict[str, Any]:
    layers = [
        [width * wider, 3, stride, 1] for wider, stride in ((1, 1), (1, 1), (2, 2), (2, 1), (4, 2), (4, 1))
    ]
    return _named("stack", layers=layers, **options)


def _tienet(layers: list[list[int]], layout: PatchLayout, hardship: Augmentation) -> Recipe:
    network = _named("stack", layers=layers, outputs=128, affine=True)
    return _patches(network, losses.tienet, layout, batch=3072, rate=0.012, ratio=0.92, hardship=hardship)


def _scorer(network: dict[str, Any], loss: losses.Loss, layout: PatchLayout) -> Recipe:
    return _patches(network, loss, layout, role="scorer", batch=512, rate=2e-3, teacher="tienet")


def _refiner(network: dict[str, Any], loss: losses.Loss, side: int, role: str) -> Recipe:
    hardship = Augmentation(tilt=0.03, parallax=0, light=0.7)
    return _patches(
        network, loss, PatchLayout(side, (7.0,)), role=role, rate=2e-3, hardship=hardship, teacher="tienet"
    )


_FINE, _TWO_STREAMS = PatchLayout(64), PatchLayout(32, (6.0, 12.0))
_HARDNET = _patches(_l2net(32, outputs=128, dropout=0.3), losses.hardnet)
_GLUE = {"inputs": 128, "width": 48, "depth": 3, "heads": 2, "shortlisted": True}
_SUPERGLUE = MatcherRecipe(network=_named("superglue", **_GLUE, encoder=[32], rounds=10))

RECIPES: dict[str, Recipe] = {
    "tienet": _tienet(
        [[24, 4, 2, 1], [48, 3, 2, 1], [72, 3, 2, 1]],
        PatchLayout(24, (32.0,), inner=1.5),
        Augmentation(parallax=1.8, light=1.2, spun=0.08, run=256),
    ),
    "tienet-large": _tienet(
        [[48, 4, 2, 1], [64, 3, 2, 1], [64, 3, 1, 1], [128, 3, 2, 1], [128, 3, 1, 1], [512, 4, 1, 0]],
        PatchLayout(32, (40.0,), inner=1.2),
        Augmentation(tilt=0.09, parallax=1.8, light=1.7, inverted=0.06, spun=0.25, run=256),
    ),
    "l2net": _patches(_l2net(32, outputs=128), losses.l2net, batch=512, ratio=0.8),
    "hardnet": _HARDNET,
    "sosnet": _patches(_l2net(32, outputs=128, dropout=0.1), losses.sosnet),
    "logpolardesc": replace(_HARDNET, layout=PatchLayout(32, (48.0,), inner=1.0)),
    "deepdesc": _patches(_named("deepdesc"), losses.deepdesc, _FINE, batch=512, rate=2e-3, ratio=0.8),
    "pnnet": _patches(_named("tfeat"), losses.pnnet, rate=2e-3, ratio=0.8),
    "tfeat": _patches(_named("tfeat"), losses.tfeat, rate=2e-3, ratio=0.8),
    "gloss-tnet": _patches(
        _named("tnet"), partial(losses.gloss_triplet, globally=True), _FINE, rate=3e-3, ratio=0.8
    ),
    "gloss-tnet-triplet": _patches(
        _named("tnet"), partial(losses.gloss_triplet, globally=False), _FINE, rate=3e-3, ratio=0.8
    ),
    "gloss-snet": _scorer(_named("snet"), losses.gloss_similarity, _FINE),
    "gloss-cs-snet": _scorer(_named("two-stream", norm=True), losses.gloss_similarity, _TWO_STREAMS),
    "matchnet": _scorer(_named("matchnet"), losses.MatchNetLoss(), _FINE),
    "deepcompare": _scorer(_named("two-stream"), losses.deepcompare, _TWO_STREAMS),
    "deepcompare-siamese": _scorer(_named("siamese"), losses.deepcompare, _FINE),
    "deepcompare-2ch": _scorer(_named("two-channel"), losses.deepcompare, _FINE),
    "deepcompare-2ch-deep": _scorer(_named("two-channel-deep"), losses.deepcompare, _FINE),
    "yi": _refiner(_named("yi"), frame_losses.yi, 28, "orientation"),
    "orinet": _refiner(
        _l2net(16, outputs=2, unit=False, dropout=0.25), frame_losses.orinet, 32, "orientation"
    ),
    "affnet": _refiner(_l2net(16, outputs=3, unit=False, dropout=0.25), frame_losses.affnet, 32, "shape"),
    "keynet": KeyNetRecipe(network=_named("keynet", gain=16.0)),
    "tilde": TildeRecipe(network=_named("tilde")),
    "lift": LiftRecipe(network=_named("lift")),
    "superglue": _SUPERGLUE,
    "superglue-superpoint": replace(_SUPERGLUE, features="superpoint"),
    "lightglue": MatcherRecipe(network=_named("lightglue", **_GLUE | {"depth": 4}, axes=4)),
    "pointcn": FilterRecipe(network=_named("pointcn", width=64, depth=6)),
    "oanet": FilterRecipe(network=_named("oanet", width=48, depth=2, clusters=48), by_distance=True),
    "superpoint": SuperPointRecipe(
        network=_named("superpoint", widths=[16, 32, 64, 128], head=128, outputs=128, norm=True, local=True)
    ),
    "ucn": UcnRecipe(network=_named("ucn", widths=[24, 32, 64, 128], outputs=64)),
}


def choose(name: str, teacher: object, inverted: float | None) -> Recipe:
    """The recipe with that share of inverted pairs. Options that it has no use for are refused."""
    check_name("recipe", name, [*RECIPES, *FITTED])
    recipe = RECIPES[name]
    if teacher and not (recipe.teacher or name.startswith("tienet")):
        raise TiepointError(f"the recipe {name} has no use for a teacher")
    if inverted is None:
        return recipe
    check_range("inverted", inverted, 0, 1)
    if not isinstance(recipe, PatchRecipe):
        raise TiepointError(f"the recipe {name} does not train on inverted patches")
    return replace(recipe, hardship=replace(recipe.hardship, inverted=float(inverted)))
