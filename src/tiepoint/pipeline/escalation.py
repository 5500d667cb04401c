"""What `match` tries when the plain features leave it unsure, likeliest and cheapest first."""

from collections.abc import Callable, Iterator

from tiepoint.compute import threads
from tiepoint.core.features import Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.imaging.tilts import tilts
from tiepoint.pipeline.aiming import leads, squeezes
from tiepoint.pipeline.method import resolve
from tiepoint.pipeline.views import View, join_features
import os

E = lambda k, d: type(d)(os.environ.get(k, d))

EFFORTS = ("fast", "auto", "max")


def attempts(
    a: View, b: View, so_far: Callable[[], tuple[Keypoints, Keypoints]]
) -> Iterator[tuple[str, list]]:
    """The name and the two sets of features of each further attempt. Each is computed only when asked for."""

    def both(function: Callable[[View], Features]) -> list[Features]:
        return threads.run(function, (a, b))

    order = E("ORDER", "utisa")
    mild = None
    for o in order:
        if o == "l" and a.method.descriptor == resolve("descriptor", "tienet"):
            large = resolve("descriptor", "tienet-large")
            yield "larger descriptor", [both(lambda view: view.redescribed(large, E("LSH", 0.5)))]
        if o == "t":
            mild = both(
                lambda view: join_features(
                    [view.strongest(0.25), view.tilted(tilts(E("T1", 2.6), E("N1", 6)), E("S1", 0.75))]
                )
            )
            yield "tilts", [mild]
        if o == "u":
            yield "upright", [both(lambda view: view.upright(1.0))]
        if o == "i":
            yield "inverted contrast", [(a.strongest(0.5), b.inverted(0.5))]
        if o == "s":
            steep = both(lambda view: view.tilted(tilts(E("T2", 6.0), E("N2", 16)), E("S2", 1.0)))
            yield "steep tilts", [list(map(join_features, zip(mild, steep, strict=True)))]
        if o == "a" and (found := leads(*so_far(), E("NA", 3))):
            yield (
                "aimed tilts",
                [
                    [view.tilted([squeeze], E("SA", 0.35)) for view, squeeze in zip((a, b), squeezes(lead))]
                    for lead in found
                ],
            )
