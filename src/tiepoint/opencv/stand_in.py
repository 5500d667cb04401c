"""An object that answers some calls itself, and leaves the rest to the OpenCV object that it stands for."""

from typing import Any, Self


class StandIn:
    """OpenCV's own object checks and holds the options, so its defaults, getters and setters all apply."""

    _own: Any

    @classmethod
    def create(cls, *args: Any, **options: Any) -> Self:
        """As OpenCV's factory of the same name."""
        return cls(*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._own, name)
