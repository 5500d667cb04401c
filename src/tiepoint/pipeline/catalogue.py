"""Every method by name. Listing them imports none of them."""

import functools
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

# What a method may claim to withstand. A descriptor that claims one of the first three follows that part of
# its frames, or has no need of it. The test suite holds every entry to its claims.
INVARIANCES = {
    "rotation": "any turn in the image plane",
    "scale": "zooming",
    "affine": "a slanted view",
    "light": "a change of brightness and contrast",
    "monotonic": "any increasing change of the grey values",
}
UPRIGHT, TURNING = ("light",), ("rotation", "light")
SIMILAR, AFFINE = ("rotation", "scale", "light"), ("rotation", "scale", "affine", "light")


@dataclass(frozen=True)
class Entry:
    """A method.

    Attributes:
        summary: what it is and when to choose it.
        home: its options class, as "module:Class" under `tiepoint`.
        preset: the options that this name stands for.
        extra: the extra that it needs, or "".
        invariant: which of `INVARIANCES` a detector or a descriptor claims.
    """

    summary: str
    home: str
    preset: dict[str, Any] = field(default_factory=dict)
    extra: str = ""
    invariant: tuple[str, ...] = ()

    @property
    def marks(self) -> str:
        """The initial of each invariance that it claims, and a dash for each other."""
        return "".join(word[0].upper() if word in self.invariant else "-" for word in INVARIANCES)

    @property
    def kind(self) -> Any:
        """Its options class."""
        return _resolved(f"tiepoint.{self.home}")

    def __call__(self, **options: Any) -> Any:
        """Its options object, which can stand wherever its name does."""
        return self.kind(**self.preset | options)


_resolved = functools.cache(pkgutil.resolve_name)


def _trained(
    home: str, summaries: dict[str, str], extra: str = "", invariant: tuple[str, ...] = ()
) -> dict[str, Entry]:
    """Methods that differ only in the shipped weights of their name."""
    return {
        name: Entry(summary, home, {"weights": name}, extra, invariant) for name, summary in summaries.items()
    }


DETECTORS = {
    "dog": Entry("Difference-of-Gaussian blobs: SIFT's detector", "detectors.dog:Dog", invariant=SIMILAR),
    "harris": Entry(
        "Corners at one scale, quickly: for video and stereo", "detectors.harris:Harris", invariant=TURNING
    ),
    "shi-tomasi": Entry(
        "Corners at one scale that track well", "detectors.shi_tomasi:ShiTomasi", invariant=TURNING
    ),
    "hessian": Entry(
        "Blobs by the Hessian's determinant: fewer on edges than DoG",
        "detectors.hessian:Hessian",
        invariant=SIMILAR,
    ),
    "log": Entry(
        "Blobs by the Laplacian: DoG's original, with true sizes", "detectors.log:Log", invariant=SIMILAR
    ),
    "harris-laplace": Entry(
        "Corners with a scale: few, and unlike blobs",
        "detectors.harris_laplace:HarrisLaplace",
        invariant=SIMILAR,
    ),
    "hessian-laplace": Entry(
        "Hessian blobs sized by the Laplacian: many",
        "detectors.hessian_laplace:HessianLaplace",
        invariant=SIMILAR,
    ),
    "harris-affine": Entry(
        "Harris-Laplace with ellipses, for slanted views",
        "detectors.harris_laplace:HarrisAffine",
        invariant=AFFINE,
    ),
    "hessian-affine": Entry(
        "Hessian-Laplace with ellipses: the usual choice for slanted views",
        "detectors.hessian_laplace:HessianAffine",
        invariant=AFFINE,
    ),
    "surf": Entry(
        "Hessian blobs by box filters, to compare with. Patented (US 8,165,401)",
        "detectors.surf:Surf",
        invariant=SIMILAR,
    ),
    "fast": Entry("Corners at one scale: the quickest, for video", "detectors.fast:Fast", invariant=TURNING),
    "orb": Entry(
        "FAST over a pyramid, ranked by Harris: for real time", "detectors.orb:Orb", invariant=SIMILAR
    ),
    "brisk": Entry(
        "FAST with a continuous scale, for wider zooms", "detectors.brisk:Brisk", invariant=SIMILAR
    ),
    "akaze": Entry(
        "Blobs in a scale space that keeps edges sharp", "detectors.akaze:Akaze", invariant=SIMILAR
    ),
    "mser": Entry(
        "Dark and bright regions: for signs and slanted views", "detectors.mser:Mser", invariant=AFFINE
    ),
    "mscr": Entry(
        "Regions of even colour, where grey has no contrast", "detectors.mscr:Mscr", invariant=AFFINE
    ),
    **_trained(
        "detectors.keynet:KeyNet",
        {"keynet": "Key.Net: learned filters on hand-made derivatives"},
        "torch",
        SIMILAR,
    ),
    **_trained(
        "detectors.tilde:Tilde",
        {"tilde": "TILDE: learned to last through changes of light; one scale"},
        "torch",
        TURNING,
    ),
    **_trained(
        "detectors.lift:Lift",
        {"lift": "LIFT's learned blobs, with its learned orientation"},
        "torch",
        SIMILAR,
    ),
    "superpoint": Entry(
        "Learned corners at one scale, evenly spread",
        "detectors.superpoint:SuperPoint",
        extra="torch",
        invariant=UPRIGHT,
    ),
}
REFINERS = {
    "orientation": Entry(
        "Dominant gradient directions; the default", "detectors.refiners.orientation:Orientation"
    ),
    **_trained(
        "detectors.refiners.learned:LearnedShape", {"affnet": "Learned affine shape, for slanted views"}
    ),
    **_trained("detectors.refiners.learned:LearnedOrientation", {"orinet": "Learned orientation"}),
    **_trained("detectors.refiners.learned:LearnedOrientation", {"yi": "Yi's learned orientation"}, "torch"),
    "affine-shape": Entry(
        "Affine adaptation by second moments", "detectors.refiners.affine_shape:AffineShape"
    ),
    "sector": Entry("SURF's angle: the longest sum of like gradients", "detectors.refiners.sector:Sector"),
    "centroid": Entry("ORB's angle: towards the intensity centroid", "detectors.refiners.moments:Centroid"),
    "long-pairs": Entry(
        "BRISK's angle: the mean gradient of its pattern", "detectors.refiners.moments:LongPairs"
    ),
    "symmetric-pairs": Entry(
        "FREAK's angle, from a wider region", "detectors.refiners.moments:SymmetricPairs"
    ),
}
DESCRIPTORS = {
    "tienet": Entry(
        "Small learned descriptor in 8-bit integers; the default",
        "descriptors.tienet:Tienet",
        invariant=AFFINE,
    ),
    "sift": Entry("Gradient histograms, comparable with OpenCV's", "descriptors.sift:Sift", invariant=AFFINE),
    "rootsift": Entry(
        "SIFT under Hellinger's distance: better at no cost", "descriptors.sift:RootSift", invariant=AFFINE
    ),
    "dsp-sift": Entry(
        "SIFT pooled over patch sizes: for uncertain scales", "descriptors.dsp_sift:DspSift", invariant=AFFINE
    ),
    "surf": Entry(
        "64 sums of wavelets, to compare with. Patented (US 8,165,401)",
        "descriptors.surf:SurfDescriptor",
        invariant=AFFINE,
    ),
    "gloh": Entry(
        "SIFT in polar cells, reduced by learned components", "descriptors.gloh:Gloh", invariant=AFFINE
    ),
    "daisy": Entry(
        "Gradients in Gaussian petals: smooth, and quick", "descriptors.daisy:Daisy", invariant=AFFINE
    ),
    "winder-brown": Entry(
        "Tuned blocks of filters and pooling: to compare designs",
        "descriptors.winder_brown:WinderBrown",
        invariant=AFFINE,
    ),
    "liop": Entry(
        "Orders of brightness: for changed light and unsure angles",
        "descriptors.liop:Liop",
        invariant=(*AFFINE, "monotonic"),
    ),
    "geometric-blur": Entry(
        "Edges blurred more with distance: for deformed shapes",
        "descriptors.geometric_blur:GeometricBlur",
        invariant=AFFINE,
    ),
    "log-polar": Entry(
        "Gradients on growing rings: gives each match's scale and turn",
        "descriptors.log_polar:LogPolar",
        invariant=AFFINE,
    ),
    "lbp": Entry(
        "Histograms of binary patterns: for textures", "descriptors.lbp:Lbp", invariant=(*AFFINE, "monotonic")
    ),
    "cs-lbp": Entry(
        "Patterns of opposite points: shorter and steadier than LBP",
        "descriptors.lbp:CsLbp",
        invariant=AFFINE,
    ),
    "patch": Entry("The normalised raw patch: a baseline", "descriptors.patch:Patch", invariant=AFFINE),
    **_trained(
        "descriptors.learned:LearnedDescriptor",
        {
            "tienet-large": "The most accurate descriptor here, for hard pairs",
            "l2net": "L2-Net: seven convolutions, trained to pick partners in a batch",
            "hardnet": "L2-Net trained against the hardest negatives",
            "sosnet": "HardNet with a second-order term",
            "logpolardesc": "HardNet on a wide log-polar patch",
        },
        invariant=AFFINE,
    ),
    **_trained(
        "descriptors.learned:LearnedDescriptor",
        {
            "deepdesc": "Early siamese network with hard mining",
            "pnnet": "Shallow triplet network with the SoftPN loss",
            "tfeat": "Shallow triplet network with a margin",
            "gloss-tnet": "Triplet network with the global loss",
            "gloss-tnet-triplet": "The same network with the triplet loss alone",
        },
        "torch",
        AFFINE,
    ),
    "brief": Entry(
        "256 random comparisons: best on upright frames", "descriptors.brief:Brief", invariant=AFFINE
    ),
    "orb": Entry(
        "256 learned comparisons: the least to store and match",
        "descriptors.orb:OrbDescriptor",
        invariant=AFFINE,
    ),
    "brisk": Entry(
        "512 comparisons on rings: needs no learning", "descriptors.brisk:BriskDescriptor", invariant=AFFINE
    ),
    "freak": Entry(
        "512 learned comparisons, from coarse to fine", "descriptors.freak:Freak", invariant=AFFINE
    ),
    "akaze": Entry(
        "486 comparisons of cells: accurate for a binary code", "descriptors.mldb:Mldb", invariant=AFFINE
    ),
    "contour-sift": Entry(
        "The shape of an mser or mscr region: for changed light and backgrounds",
        "descriptors.contour_sift:ContourSift",
        invariant=AFFINE,
    ),
    **_trained(
        "detectors.lift:Lift", {"lift": "LIFT's descriptor: DeepDesc, trained further"}, "torch", AFFINE
    ),
    "superpoint": Entry(
        "Read from its detector's own pass; match searches for turns",
        "detectors.superpoint:SuperPoint",
        extra="torch",
        invariant=UPRIGHT,
    ),
    "ucn": Entry(
        "Dense features, as in flow; match searches for turns",
        "descriptors.ucn:Ucn",
        extra="torch",
        invariant=UPRIGHT,
    ),
}
MATCHERS = {
    "nearest": Entry("Exact nearest neighbours with ratio and mutual tests", "matching.nearest:Nearest"),
    **_trained(
        "matching.learned.rerank:Reranker",
        {
            "matchnet": "Re-ranks neighbours by MatchNet's learned metric",
            "deepcompare": "Re-ranks neighbours by DeepCompare's two-stream network",
            "deepcompare-siamese": "DeepCompare with one tower for each patch",
            "deepcompare-2ch": "DeepCompare with the pair as two channels",
            "deepcompare-2ch-deep": "DeepCompare with two channels and more layers",
            "gloss-snet": "Re-ranks neighbours by a network with the global loss",
            "gloss-cs-snet": "The same with a centre and a surround stream",
        },
        "torch",
    ),
    **_trained(
        "matching.learned.attentional:LightGlue",
        {"lightglue": "LightGlue for tienet: attention that stops early, at any rotation"},
        "torch",
    ),
    **_trained(
        "matching.learned.attentional:SuperGlue",
        {
            "superglue-superpoint": "The weights that superglue takes for superpoint",
            "superglue": "SuperGlue for tienet or superpoint: attention, then optimal transport",
        },
        "torch",
    ),
}
FILTERS = {
    "overlay": Entry(
        "Drops timestamps and logos in the margin; a default", "verification.filters.overlay:OverlayFilter"
    ),
    "affine": Entry(
        "Keeps matches whose neighbours move alike; a default", "verification.filters.affine:AffineFilter"
    ),
    **_trained(
        "verification.filters.learned:LearnedFilter",
        {
            "pointcn": "PointCN: classifies matches by context normalisation",
            "oanet": "OANet: PointCN with clusters of matches and a second stage",
        },
        "torch",
    ),
}
SHORTHANDS = {
    "superpoint": "superpoint+superpoint",
    "sift": "dog+sift",
    "rootsift": "dog+rootsift",
    "lift": "lift+lift",
    "surf": "surf+surf",
    "akaze": "akaze+akaze",
    "orb": "orb+orb",
    "brisk": "brisk+brisk",
}
# The methods that a weights file can drive, by its architecture or else by its role.
DRIVEN = {
    "descriptor": {"descriptor": "descriptors.learned:LearnedDescriptor"},
    "orientation": {"refiner": "detectors.refiners.learned:LearnedOrientation"},
    "shape": {"refiner": "detectors.refiners.learned:LearnedShape"},
    "superpoint": dict.fromkeys(("detector", "descriptor"), "detectors.superpoint:SuperPoint"),
    "dense": {"descriptor": "descriptors.ucn:Ucn"},
    "keynet": {"detector": "detectors.keynet:KeyNet"},
    "tilde": {"detector": "detectors.tilde:Tilde"},
    "lift": dict.fromkeys(("detector", "descriptor"), "detectors.lift:Lift"),
    "scorer": {"matcher": "matching.learned.rerank:Reranker"},
    "superglue": {"matcher": "matching.learned.attentional:SuperGlue"},
    "lightglue": {"matcher": "matching.learned.attentional:LightGlue"},
    "filter": {"filter": "verification.filters.learned:LearnedFilter"},
}


@dataclass(frozen=True, repr=False)
class Catalogue:
    """Mappings from name to `Entry`, one for each role."""

    detectors: Mapping[str, Entry]
    refiners: Mapping[str, Entry]
    descriptors: Mapping[str, Entry]
    matchers: Mapping[str, Entry]
    filters: Mapping[str, Entry]

    def __repr__(self) -> str:
        return "\n".join(f"{role.name}: {', '.join(getattr(self, role.name))}" for role in fields(self))


def methods() -> Catalogue:
    """The catalogue of methods."""
    return Catalogue(*map(dict, (DETECTORS, REFINERS, DESCRIPTORS, MATCHERS, FILTERS)))
