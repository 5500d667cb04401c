"""Each method's options as the first stores knew them. Keys are made of these rows, so none ever changes.

A class of options goes by one of its entries in the catalogue. Its label was once its name, and is now only a
part of the key. A method that came later needs no row.
"""

from typing import Any

# The label, and the options in their order, with the defaults that a store's bare method name stands for.
FIRST: dict[str, tuple[str, dict[str, Any]]] = {
    "refiners/affnet": ("LearnedShape", {"weights": None}),
    "refiners/orinet": ("LearnedOrientation", {"weights": None}),
    "descriptors/tienet-large": ("LearnedDescriptor", {"weights": None}),
    "detectors/dog": ("Dog", {"contrast": 0.003, "edge": 15.0, "upright": False}),
    "detectors/harris": ("Harris", {"scale": 2.0, "contrast": 0.02, "upright": False, "alpha": 0.04}),
    "detectors/shi-tomasi": ("ShiTomasi", {"scale": 2.0, "contrast": 0.02, "upright": False}),
    "detectors/hessian": ("Hessian", {"contrast": 0.01, "edge": 15.0, "upright": False}),
    "detectors/log": ("Log", {"contrast": 0.01, "edge": 15.0, "upright": False}),
    "detectors/harris-laplace": ("HarrisLaplace", {"contrast": 0.01, "alpha": 0.04, "upright": False}),
    "detectors/hessian-laplace": ("HessianLaplace", {"contrast": 0.01, "upright": False}),
    "detectors/harris-affine": ("HarrisAffine", {"contrast": 0.01, "alpha": 0.04, "upright": False}),
    "detectors/hessian-affine": ("HessianAffine", {"contrast": 0.01, "upright": False}),
    "detectors/surf": ("Surf", {"contrast": 0.01, "upright": False}),
    "detectors/fast": ("Fast", {"threshold": 10, "upright": False}),
    "detectors/orb": ("Orb", {"threshold": 20, "levels": 8, "upright": False}),
    "detectors/brisk": ("Brisk", {"threshold": 20, "octaves": 4, "upright": False}),
    "detectors/akaze": ("Akaze", {"contrast": 0.01, "edge": 15.0, "upright": False}),
    "detectors/mser": (
        "Mser",
        {"min_area": 40, "max_area": 40000, "diversity": 0.2, "upright": False, "delta": 3, "variation": 2.0},
    ),
    "detectors/mscr": (
        "Mscr",
        {
            "min_area": 40,
            "max_area": 40000,
            "diversity": 0.2,
            "upright": False,
            "blur": 0.7,
            "growth": 1.03,
            "margin": 0.01,
        },
    ),
    "detectors/keynet": ("KeyNet", {"weights": None, "levels": 8, "radius": 3, "upright": False}),
    "detectors/tilde": ("Tilde", {"weights": None, "levels": 1, "radius": 2, "upright": False}),
    "detectors/lift": ("Lift", {"weights": None, "upright": False}),
    "detectors/superpoint": (
        "SuperPoint",
        {"weights": None, "threshold": 0.005, "radius": 3, "scale": 2.0, "upright": False},
    ),
    "refiners/orientation": ("Orientation", {"second": 0.8}),
    "refiners/affine-shape": (
        "AffineShape",
        {"rounds": 6, "roundness": 0.8, "elongation": 6.0, "drop": False},
    ),
    "refiners/sector": ("Sector", {}),
    "refiners/centroid": ("Centroid", {}),
    "refiners/long-pairs": ("LongPairs", {}),
    "refiners/symmetric-pairs": ("SymmetricPairs", {}),
    "descriptors/tienet": ("Tienet", {"weights": None}),
    "descriptors/sift": ("Sift", {}),
    "descriptors/rootsift": ("RootSift", {}),
    "descriptors/dsp-sift": ("DspSift", {"sizes": 4, "smallest": 0.7, "largest": 2.2, "clip": 0.09}),
    "descriptors/surf": ("SurfDescriptor", {"signed": True}),
    "descriptors/gloh": ("Gloh", {"weights": None}),
    "descriptors/daisy": ("Daisy", {"radius": 9.0, "normalise": "whole"}),
    "descriptors/winder-brown": (
        "WinderBrown",
        {"weights": None, "transform": "quadrature", "pooling": "s4-25"},
    ),
    "descriptors/liop": ("Liop", {"radius": 9.0}),
    "descriptors/geometric-blur": ("GeometricBlur", {"radius": 9.0, "alpha": 0.2, "beta": 0.7}),
    "descriptors/log-polar": ("LogPolar", {"radius": 18.0}),
    "descriptors/lbp": ("Lbp", {"radius": 9.0, "cells": 3}),
    "descriptors/cs-lbp": ("CsLbp", {"radius": 9.0, "cells": 4, "threshold": 0.04}),
    "descriptors/patch": ("Patch", {"side": 16, "radius": 7.5}),
    "descriptors/brief": ("Brief", {"geometry": "II", "bits": 256}),
    "descriptors/orb": ("OrbDescriptor", {"weights": None}),
    "descriptors/brisk": ("BriskDescriptor", {}),
    "descriptors/freak": ("Freak", {"weights": None}),
    "descriptors/akaze": ("Mldb", {}),
    "descriptors/contour-sift": ("ContourSift", {"detector": None, "negative": False}),
    "descriptors/ucn": ("Ucn", {"weights": None}),
    # A detector's own orientation, which the catalogue does not list.
    "steps/akaze": ("NonlinearSector", {}),
    "steps/lift": ("_Orientation", {"weights": None}),
}
# Options that a method gained after a release, with the value at which it works as it did before.
GAINED: dict[str, dict[str, Any]] = {
    "descriptors/sift": {"bins": "linear"},
    "descriptors/rootsift": {"bins": "linear"},
}
SPREAD = 0.55
