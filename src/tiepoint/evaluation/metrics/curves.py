"""One figure from the errors of many pairs. A failure is an infinite error."""

import numpy as np
from numpy.typing import ArrayLike


def accuracy(errors: ArrayLike, limits: ArrayLike) -> np.ndarray:
    """The share of errors under each limit."""
    return np.less.outer(errors, limits).mean(0)


def auc(errors: ArrayLike, limit: float) -> float:
    """The exact area under `accuracy` from 0 to `limit`, as a share of the most that it could be."""
    return float(np.maximum(1 - np.divide(errors, limit), 0).mean())


def maa(errors: ArrayLike, limit: int = 10) -> float:
    """Mean average accuracy: the mean of `accuracy` at 1, 2, ..., `limit`."""
    return float(accuracy(errors, np.arange(1, limit + 1)).mean())
