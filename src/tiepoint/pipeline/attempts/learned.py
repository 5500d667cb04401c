"""What `effort="max"` tries when every other attempt has found nothing: a learned matcher.

It chooses matches that agree with each other, so they are judged alone and more strictly, never pooled.
"""

from dataclasses import replace
from importlib.util import find_spec

from tiepoint.core.geometry import Geometry
from tiepoint.pipeline.method import resolve
from tiepoint.pipeline.pairing import Pairing
from tiepoint.pipeline.views import View

_MATCHER = "lightglue"
_SHARE = 0.375  # of `max_features`


def last_resort(failure: Geometry, pairing: Pairing, a: View, b: View) -> Geometry:
    """LightGlue's verdict on the best upright features, if it can run and finds a model; else the failure."""
    suits = a.features.descriptor == "tienet" and pairing.matcher.name == "nearest"
    if not (suits and len(a.features) and len(b.features) and find_spec("torch")):
        return failure
    learned = replace(pairing, matcher=resolve("matcher", _MATCHER), effort="fast").for_descriptor("tienet")
    upright = (replace(view, features=view.upright(_SHARE)) for view in (a, b))
    return replace(learned.match(*upright) or failure, tried=(*failure.tried, _MATCHER))
