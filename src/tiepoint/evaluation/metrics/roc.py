"""The false-positive rate at 95% recall (Brown, Hua and Winder, 2011)."""

import numpy as np

RECALL = 0.95
RATES = np.linspace(0, 1, 201)  # of false positives, at which `roc` gives the recall


def threshold95(matching: np.ndarray) -> float:
    """The highest score that 95% of the matching pairs reach."""
    return float(np.sort(matching)[len(matching) - int(np.ceil(RECALL * len(matching)))])


def fpr95(matching: np.ndarray, other: np.ndarray) -> float:
    """The share of all non-matching pairs that reach `threshold95`. Higher scores mean more alike."""
    return float(np.mean(other >= threshold95(matching)))


def roc(matching: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The highest recall at each of `RATES`."""
    limits = np.r_[np.sort(other)[::-1], -np.inf][(RATES * len(other) + 1e-9).astype(np.intp)]
    return 1 - np.searchsorted(np.sort(matching), limits, "right") / len(matching)
