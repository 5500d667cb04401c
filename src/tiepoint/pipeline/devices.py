"""What `device=` selects. PyTorch and Triton are imported only when a GPU is asked for."""

import functools
import importlib.util
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tiepoint import roles
from tiepoint.core.errors import TiepointError, check_name
from tiepoint.core.features import Features
from tiepoint.formats.weights.files import SUFFIX
from tiepoint.imaging.pyramid import Pyramid
from tiepoint.pipeline.method import Method, MethodLike, resolve_method

if TYPE_CHECKING:
    import torch

    from tiepoint.gpu.nearest import DeviceNearest
    from tiepoint.gpu.pictures import DeviceImage

_OLDEST_CARD = (8, 0)  # the compute capability from which Triton uses tensor cores
_named = functools.lru_cache(32)(resolve_method)  # resolving a name takes half as long as a GPU's extraction


@dataclass(frozen=True)
class Gpu:
    """A card that works. Whatever it cannot run is refused, and never handed to the CPU."""

    device: "torch.device"

    def picture(self, image: Any) -> "DeviceImage":
        """A path, an array, an `Image` or a tensor, ready for `extract`."""
        from tiepoint.gpu.pictures import DeviceImage

        return DeviceImage.of(image, self.device)

    def extract(
        self,
        pictures: Sequence["DeviceImage"],
        method: Method | MethodLike,
        count: int,
        spread: float,
        pyramids: Sequence[Pyramid] = (),
    ) -> Sequence[Features]:
        """The features of pictures of one form. Any `pyramids` are filled for use on the CPU."""
        from tiepoint.gpu.extraction import DeviceMethod, extract

        if isinstance(method, str) and SUFFIX not in method.lower():
            method = _named(method)
        elif not isinstance(method, Method):
            method = resolve_method(method)
        recipe = DeviceMethod.of(method.detector, method.refiners, method.descriptor, count, spread)
        return extract(pictures, recipe, self.device, pyramids)

    def matcher(self, matcher: roles.Matcher) -> "DeviceNearest":
        """The same matcher on this card."""
        from tiepoint.gpu.nearest import DeviceNearest

        return DeviceNearest.of(matcher, self.device)

    def features(self, descriptors: Any, metric: str) -> Features:
        """An (N, D) tensor of descriptors as features."""
        from tiepoint.gpu.features import bare_features

        return bare_features(descriptors, metric)


def open_gpu(device: str) -> Gpu | None:
    """The card that "cuda" or "cuda:N" names, or `None` for "cpu"."""
    if not (isinstance(device, str) and re.fullmatch(r"cuda:[0-9]{1,3}", device)):
        check_device(device, ["cpu", "cuda"])
    return None if device == "cpu" else _card(device)


def check_device(device: object, known: Sequence[str]) -> None:
    """`check_name`, except that "gpu" is not taken for a misspelt "cpu"."""
    if str(device).lower().startswith("gpu"):
        raise TiepointError(
            f"unknown device {device!r} (did you mean 'cuda'?); choose from {', '.join(known)}"
        )
    check_name("device", device, known)


def is_tensor(value: object) -> bool:
    """Whether it is a PyTorch tensor, without importing PyTorch to find out."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def on_host(value: Any) -> Any:
    """A tensor as an array, and anything else as it is."""
    if not is_tensor(value):
        return value
    narrow = value.is_floating_point() and value.itemsize < 4  # NumPy has no bfloat16
    return (value.float() if narrow else value).numpy(force=True)


@functools.cache
def _toolkit() -> Any:
    if not all(map(importlib.util.find_spec, ("torch", "triton"))):
        raise TiepointError("device 'cuda' needs PyTorch and Triton, on Linux: pip install 'tiepoint[torch]'")
    import torch

    if not torch.version.cuda:
        raise TiepointError(
            f"device 'cuda' needs a CUDA build of PyTorch, and {torch.__version__} is not one"
        )
    if not torch.cuda.is_available():
        raise TiepointError("device 'cuda' needs an NVIDIA GPU and its driver, and PyTorch finds none")
    return torch


def _card(name: str) -> Gpu:
    torch = _toolkit()
    return _checked_card(int(name.partition(":")[2] or torch.cuda.current_device()))


@functools.cache
def _checked_card(index: int) -> Gpu:
    torch = _toolkit()
    if index >= (count := torch.cuda.device_count()):
        raise TiepointError(f"there is no device 'cuda:{index}': the last is 'cuda:{count - 1}'")
    if torch.cuda.get_device_capability(index) < _OLDEST_CARD:
        model = torch.cuda.get_device_name(index)
        raise TiepointError(f"the {model} is too old: device 'cuda' needs compute capability 8.0 or newer")
    return Gpu(torch.device("cuda", index))
