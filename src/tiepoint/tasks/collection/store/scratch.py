"""Arrays that grow with a collection, and so live on the disk."""

import math
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError
from tiepoint.formats.access import quoted

_SMALL = 1 << 22  # bytes


def zeros(folder: Path, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array in a file without a name, which vanishes with it or with the process."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= _SMALL:
        return np.zeros(shape, dtype)
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            # Written out, since a sparse file would meet a full disk as a signal that ends the process.
            file.writelines(bytes(stop - start) for start, stop in threads.spans(size, _SMALL))
            file.flush()
            return np.asarray(np.memmap(file, dtype, "r+", shape=shape))
    except OSError as error:
        cause = str(error.strerror).lower()
        raise TiepointError(f"cannot write in {quoted(folder)}: {cause}; finished work is kept") from error
