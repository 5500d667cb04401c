"""Which images the verified pairs connect."""

from collections.abc import Iterable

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
                low, high = sorted((self.of(link.a), self.of(link.b)))
                self._parents[high] = low

    def listed(self) -> list[list[int]]:
        """Those of two or more, largest first."""
        members: dict[int, list[int]] = {}
        for image in range(len(self._parents)):
            members.setdefault(self.of(image), []).append(image)
        return sorted((group for group in members.values() if len(group) > 1), key=len, reverse=True)
