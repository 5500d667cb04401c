"""What the areas of two images say about a model, independently of any keypoints."""
