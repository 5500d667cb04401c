"""The sampling grid that the pooled descriptors share."""

from tiepoint.imaging.sampler import Grid

RADII = 1, 100  # the least and greatest half-width of a useful patch, in σ


def rimmed_grid(n: int, radius: float, blur: float = 0.6, rim: int = 1) -> Grid:
    """n × n samples over ±`radius` σ, and a rim around them. `blur` is in samples."""
    step = 2 * float(radius) / n
    return Grid.square(n + 2 * rim, step * (n / 2 + rim), blur * step)
