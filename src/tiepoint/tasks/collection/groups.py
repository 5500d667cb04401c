"""Which images the verified pairs connect."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from tiepoint.tasks.collection.matching import Link


class Groups:
    """Disjoint sets of image numbers. Each is known by its lowest."""

    def __init__(self, count: int, links: Iterable[Link]) -> None:
        self._parents = list(range(count))
        self.join(links)

    def of(self, image: int) -> int:
        """The group of an image."""
        while (parent := self._parents[image]) != image:
            self._parents[image], image = self._parents[parent], parent
        return image

    def join(self, links: Iterable[Link]) -> None:
        """Merges the two sides of each link that has inliers."""
        for link in links:
            if link.inliers:
                self._merge(link.a, link.b)

    def join_supported(self, support: Mapping[tuple[int, int], float], least: float) -> None:
        """Merges any two groups once the `support` of the pairs between them adds up to `least`."""
        while True:
            totals: defaultdict[frozenset[int], float] = defaultdict(float)
            for pair, amount in support.items():
                totals[frozenset(map(self.of, pair))] += amount
            if not (ready := [ends for ends, total in totals.items() if len(ends) == 2 and total >= least]):
                return
            for ends in ready:
                self._merge(*ends)

    def listed(self) -> list[list[int]]:
        """Those of two or more, largest first."""
        members: dict[int, list[int]] = {}
        for image in range(len(self._parents)):
            members.setdefault(self.of(image), []).append(image)
        return sorted((group for group in members.values() if len(group) > 1), key=len, reverse=True)

    def _merge(self, a: int, b: int) -> None:
        low, high = sorted((self.of(a), self.of(b)))
        self._parents[high] = low
