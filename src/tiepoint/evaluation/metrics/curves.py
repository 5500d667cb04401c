"""Figures from many pairs: from their errors, where a failure is infinite, or from their scores."""

import numpy as np
from numpy.typing import ArrayLike

RECALL = 0.95
RATES = np.linspace(0, 1, 201)  # of false positives, at which `roc` gives the recall


def accuracy(errors: ArrayLike, limits: ArrayLike) -> np.ndarray:
    """The share of errors under each limit."""
    return np.less.outer(errors, limits).mean(0)


def auc(errors: ArrayLike, limit: float) -> float:
    """The exact area under `accuracy` from 0 to `limit`, as a share of the most that it could be."""
    return float(np.maximum(1 - np.divide(errors, limit), 0).mean())


def maa(errors: ArrayLike, limit: int = 10) -> float:
    """Mean average accuracy: the mean of `accuracy` at 1, 2, ..., `limit`."""
    return float(accuracy(errors, np.arange(1, limit + 1)).mean())


def threshold95(matching: np.ndarray) -> float:
    """The highest score that 95% of the matching pairs reach. Higher scores mean more alike."""
    return float(np.sort(matching)[len(matching) - int(np.ceil(RECALL * len(matching)))])


def fpr95(matching: np.ndarray, other: np.ndarray) -> float:
    """The share of all non-matching pairs that reach `threshold95` (Brown, Hua and Winder, 2011)."""
    return float(np.mean(other >= threshold95(matching)))


def roc(matching: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The highest recall at each of `RATES`."""
    limits = np.r_[np.sort(other)[::-1], -np.inf][(RATES * len(other) + 1e-9).astype(np.intp)]
    return 1 - np.searchsorted(np.sort(matching), limits, "right") / len(matching)
