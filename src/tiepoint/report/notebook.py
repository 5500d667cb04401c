"""How results show themselves in a notebook."""

from tiepoint.core.values import Value


def display(result: Value) -> str | None:
    """HTML for a result, or `None` if its text says it all."""
    return None
