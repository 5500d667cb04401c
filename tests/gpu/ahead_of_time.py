"""Compiles every kernel for the cards named on the command line, as "80" or "90", with no card at hand.

It runs the real launch code with a driver that has only a target, and prints a line of JSON for each kernel.
"""

import json
import sys

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

import tiepoint as tp
from tiepoint.gpu.extraction import DeviceMethod, _Plan
from tiepoint.pipeline.devices import Gpu
from tiepoint.pipeline.method import resolve_method


class Driver:
    def __init__(self, capability):
        self.capability = capability

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0


def launch_everything():
    gpu = Gpu(torch.device("cpu"))
    grey = gpu.picture(np.zeros((30, 30), np.uint8))
    colour = gpu.picture(torch.zeros((20, 20, 4))).masked(np.ones((20, 20), bool))
    for picture, method in (grey, "sift"), (colour, "tienet"):
        chain = resolve_method(method)
        recipe = DeviceMethod.of(chain.detector, chain.refiners, chain.descriptor, 10, 0.5)
        _Plan(recipe, picture, 1, gpu.device).launch()
    features = tp.Features(tp.Keypoints.from_points([[0, 0]]), np.zeros((1, 128), np.uint8))
    gpu.matcher(tp.Nearest(separation=1)).search([(features, features)], ratio=0.8, mutual=True)


def compiled_by(function, capability):
    """The kernels that a function launches. None of them runs."""
    found, run = {}, triton.JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        kernel = run(self, *arguments, warmup=True, **options)
        found[kernel.hash] = kernel

    triton.runtime.driver.set_active(Driver(capability))
    triton.JITFunction.run = compile_only
    try:
        function()
    finally:
        triton.JITFunction.run = run
    return list(found.values())


if __name__ == "__main__":
    for capability in map(int, sys.argv[1:]):
        for kernel in compiled_by(launch_everything, capability):
            facts = {"shared": kernel.metadata.shared, "tensor cores": "mma" in kernel.asm["ptx"]}
            print(json.dumps({"card": capability, "name": kernel.name, **facts}))
