"""Networks that match keypoints or filter matches."""
