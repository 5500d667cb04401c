"""Which instruction set the kernels are compiled for."""

import platform
from collections.abc import Set
from dataclasses import dataclass

from numba import config
from numba.core.codegen import get_host_cpu_features


@dataclass(frozen=True)
class Target:
    """An instruction set, and the number of 32-bit lanes in a vector on it."""

    name: str
    lanes: int


def choose_target(machine: str, features: Set[str]) -> Target:
    """The best path for a processor with these LLVM features."""
    if machine.lower() in ("aarch64", "arm64"):
        # A vector is two of Arm's 32 registers, so kernels have as many vectors as on AVX2.
        return Target("neon-dot" if "dotprod" in features else "neon", 8)
    if {"avx512f", "avx512bw"} <= features:
        return Target("avx512-vnni" if "avx512vnni" in features else "avx512", 16)
    if "avx2" in features:
        vnni = (
            "avxvnni" in features or {"avx512vnni", "avx512vl"} <= features
        )  # one instruction, two encodings
        return Target("avx2-vnni" if vnni else "avx2", 8)
    return Target("generic", 8)


_flags = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(flag[1:] for flag in _flags.split(",") if flag.startswith("+"))
TARGET = choose_target(platform.machine(), FEATURES)
