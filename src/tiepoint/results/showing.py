"""The page and the notebook figure of any result. Each task's module registers its own on import."""

import tiepoint.tasks.align.page
import tiepoint.tasks.stitching.page  # noqa: F401
from tiepoint.report.notebook import figure_of
from tiepoint.report.page.writing import write_page

__all__ = ["figure_of", "write_page"]
