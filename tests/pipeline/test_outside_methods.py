"""Methods from outside the package, which have a role's members and no base class of ours."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.pipeline.method import resolve, resolve_method
from tiepoint.roles import Detector


class Unrotated:
    name, orients = "unrotated", True

    def refine(self, space, keypoints):
        return keypoints


class Blobs:
    name, upright, steps = "blobs", False, (Unrotated(),)

    def detect(self, space):
        return tp.Dog().detect(space)


@dataclass
class Rows:
    name, metric, ratio = "rows", "l2", 0.85
    after: object = None

    def describe(self, space, keypoints):
        return tp.Sift().describe(space, keypoints)

    def paired_with(self, detector):
        return type(self)(detector)


class UprightRows(Rows):
    upright_only = True


class Neighbours:
    name = "neighbours"

    def match(self, a, b, *, ratio, mutual, images):
        return tp.Nearest().match(a, b, ratio=ratio, mutual=mutual)


class All:
    name = "all"

    def keep(self, a, b, matches):
        return np.ones(len(matches), bool)


def test_their_optional_members_count_and_the_rest_have_defaults():
    method = pickle.loads(pickle.dumps(resolve_method([Blobs(), Rows()])))
    assert [type(part) for part in method.parts] == [Blobs, Unrotated, Rows]
    assert type(method.descriptor.after) is Blobs and method.descriptor.negated() is None
    assert resolve_method([Blobs(), Rows()]).name == "blobs+rows" and not method.upright_only
    assert resolve_method(UprightRows()).upright_only and not resolve_method(UprightRows()).refiners
    matcher = resolve("matcher", Neighbours())
    assert matcher.trained_for("rows") == matcher and not matcher.contextual


def test_they_match_a_pair(camera):
    a, b = camera[60:260, 140:360], camera[80:280, 170:390]
    found = tp.match(a, b, method=[Blobs(), Rows()], matcher=Neighbours(), filters=All(), model="translation")
    np.testing.assert_allclose(found.matrix[:2, 2], (-30, -20), atol=0.1)


def test_a_base_class_names_the_member_that_is_missing():
    class Misspelt(Detector):
        name = "misspelt"

        def detekt(self, space): ...

    with pytest.raises(TypeError, match="detect"):
        Misspelt()
