"""Another tool's features and matches, read from its files one at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tiepoint.core.features import Features

Key = TypeVar("Key")
Entry = TypeVar("Entry")


@dataclass(frozen=True, eq=False, repr=False)
class Entries(Mapping[Key, Entry]):
    """A mapping that calls `read` with a key's place in a file whenever its value is wanted."""

    places: Mapping[Key, Any]
    read: Callable[[Any], Entry]

    def __getitem__(self, key: Key) -> Entry:
        return self.read(self.places[key])

    def __contains__(self, key: object) -> bool:
        return key in self.places

    def __iter__(self) -> Iterator[Key]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)})"


class StoredFeatures(Entries[str, Features]):
    """Features by image name, in the pixels that each file holds: EXIF orientation is not applied."""
