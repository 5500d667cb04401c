"""Which instruction set the kernels are compiled for."""

import platform
from collections.abc import Set
from dataclasses import dataclass

import llvmlite.binding as llvm

from tiepoint.compute.numba_private import host_processor

_SUM_OF_PRODUCTS = """
define i32 @sum_of_products(<16 x i8> %x, <16 x i8> %y) {
  %a = sext <16 x i8> %x to <16 x i32>
  %b = sext <16 x i8> %y to <16 x i32>
  %products = mul <16 x i32> %a, %b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""


@dataclass(frozen=True)
class Target:
    """An instruction set, and the number of 32-bit lanes in a vector on it."""

    name: str
    lanes: int


def choose_target(machine: str, features: Set[str], processor: str = "generic") -> Target:
    """The best path for a processor with this LLVM name and these LLVM features."""
    if machine.lower() in ("aarch64", "arm64"):
        # A vector is two of Arm's 32 registers, so kernels have as many vectors as on AVX2.
        return Target("neon-dot" if _has_dot_product(processor, features) else "neon", 8)
    if {"avx512f", "avx512bw"} <= features:
        return Target("avx512-vnni" if "avx512vnni" in features else "avx512", 16)
    if "avx2" in features:
        vnni = (
            "avxvnni" in features or {"avx512vnni", "avx512vl"} <= features
        )  # one instruction, two encodings
        return Target("avx2-vnni" if vnni else "avx2", 8)
    return Target("generic", 8)


def _has_dot_product(processor: str, features: Set[str]) -> bool:
    """Whether LLVM can use Arm's `sdot` on a processor.

    LLVM does not list `dotprod` among a host's features: it follows from the name, such as apple-m1 or
    neoverse-n1. So the code generator is asked, with a sum that is valid on every Arm processor.
    """
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    flags = ",".join(f"+{feature}" for feature in sorted(features))
    compiler = llvm.Target.from_triple("aarch64").create_target_machine(processor, flags)
    return "sdot" in compiler.emit_assembly(llvm.parse_assembly(_SUM_OF_PRODUCTS))


_processor, _flags = host_processor()
FEATURES = frozenset(flag[1:] for flag in _flags.split(",") if flag.startswith("+"))
TARGET = choose_target(platform.machine(), FEATURES, _processor)
