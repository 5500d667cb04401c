"""Measures of keypoints, matches and geometry against ground truth."""
