"""Global adjustment: from the overlaps to each image's place on a canvas."""
