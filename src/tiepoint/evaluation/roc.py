"""The false-positive rate at 95% recall (Brown, Hua and Winder, 2011)."""

import numpy as np

RECALL = 0.95


def threshold95(matching: np.ndarray) -> float:
    """The highest score that 95% of the matching pairs reach."""
    return float(np.sort(matching)[len(matching) - int(np.ceil(RECALL * len(matching)))])


def fpr95(matching: np.ndarray, other: np.ndarray) -> float:
    """The share of all non-matching pairs that reach `threshold95`. Higher scores mean more alike."""
    return float(np.mean(other >= threshold95(matching)))
