"""Refusing work that the machine could not hold, before the system ends the process for it."""

import contextlib
import functools
import math
import os
from pathlib import Path

from tiepoint.core.errors import TiepointError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_USABLE = 0.8  # the rest is for the system and for working buffers


@functools.cache
def usable_bytes() -> float:
    """The memory that the machine, its container and the process's cap allow. Infinite if none says."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(ImportError):
        import resource

        caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
        limits += [cap for cap in caps if cap != resource.RLIM_INFINITY]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_bytes()))
    return _USABLE * min(limits)


def check_memory(needed: float, what: str, most: float = math.inf) -> None:
    """Refuses so many bytes, if they are more than `most` or than this machine has to give."""
    if needed > (limit := min(usable_bytes(), most)):
        raise TiepointError(
            f"{what} needs {needed / 2**30:.1f} GiB, over the limit of {limit / 2**30:.3g} GiB"
            + " that this machine's memory sets" * (limit < most)
        )
