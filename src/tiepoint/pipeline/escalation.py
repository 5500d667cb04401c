"""What `match` tries when the plain features leave it unsure, likeliest and cheapest first."""

from collections.abc import Callable, Iterator
from functools import cache

from tiepoint.compute import threads
from tiepoint.core.features import Features
from tiepoint.pipeline.method import resolve
from tiepoint.pipeline.views import View, join_features
import os

E = lambda k, d: type(d)(os.environ.get(k, d))

EFFORTS = ("fast", "auto", "max")


def attempts(a: View, b: View) -> Iterator[tuple[str, Features, Features]]:
    """The name and the two sets of features of each further attempt. Each is computed only when asked for."""

    def both(function: Callable[[View], Features]) -> list[Features]:
        return threads.run(function, (a, b))

    order = E("ORDER", "tis")
    mild = None
    for o in order:
        if o == "l" and a.method.descriptor == resolve("descriptor", "tienet"):
            large = resolve("descriptor", "tienet-large")
            yield "larger descriptor", *both(lambda view: view.redescribed(large, E("LSH", 0.5)))
        if o == "t":
            mild = both(
                lambda view: join_features(
                    [view.strongest(0.25), view.tilted(E("T1", 2.3), E("N1", 5), E("S1", 0.75))]
                )
            )
            yield "tilts", *mild
        if o == "i":
            yield "inverted contrast", a.strongest(0.5), b.inverted(0.5)
        if o == "s":
            steep = both(lambda view: view.tilted(E("T2", 5.0), E("N2", 10), E("S2", 0.6)))
            yield "steep tilts", *map(join_features, zip(mild, steep, strict=True))
