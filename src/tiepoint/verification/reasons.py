"""Why a model that beats chance is refused, and what to try. Each continues "it fits so many matches, …"."""

UNSUPPORTED = "but the areas around them do not agree; the images may share only a rim, an edge or a pattern"
RIM = "but only the rim of the field of view agrees; check that the images show the same place"
FIXED = (
    "but only what is fixed to the frame agrees, such as dust, a grid, a label or the sensor's pattern; "
    "check that the images overlap, or mask it"
)
REPEATED = (
    "but largely on structure that repeats within both images, such as windows, a grid or lines of text; "
    "include something unique in the overlap, or mask the pattern"
)
