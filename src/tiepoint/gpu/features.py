"""Features that stay on the device until someone reads them."""

from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import torch

from tiepoint.core.errors import TiepointError, check_name
from tiepoint.core.features import METRICS, Features
from tiepoint.core.keypoints import Keypoints
from tiepoint.gpu.kernel import upload
from tiepoint.gpu.stages.orientation import FIELDS


class Tensors(NamedTuple):
    """Features on a device.

    Attributes:
        keypoints: (N, 7) float32; x, y, the frame row by row, and the score.
        descriptors: (N, D) uint8.
    """

    keypoints: torch.Tensor
    descriptors: torch.Tensor


class DeviceFeatures(Features):
    """`Features` whose `keypoints` and `descriptors` are copied to the host when first read.

    Matching on the device reads neither. Slices and pickles are ordinary `Features`.

    Attributes:
        tensors: the same values on the device, which must not be written to.
    """

    tensors: Tensors

    def __new__(cls, *values: Any, **named: Any) -> Features:  # type: ignore[misc]
        """`dataclasses.replace` comes here. What it makes no longer agrees with the tensors."""
        return Features(*values, **named)

    @classmethod
    def of(cls, tensors: Tensors, **details: Any) -> "DeviceFeatures":
        """`details` are the other fields of `Features`."""
        features = object.__new__(cls)
        features._set(tensors=tensors, **details)
        return features

    def __getattr__(self, name: str) -> Any:
        if name == "descriptors":
            self._set(descriptors=self.tensors.descriptors.cpu().numpy())
        elif name == "keypoints":
            rows = self.tensors.keypoints.cpu().numpy()
            self._set(keypoints=Keypoints(rows[:, :2], rows[:, 2:6].reshape(-1, 2, 2), rows[:, 6]))
        return object.__getattribute__(self, name)

    def __len__(self) -> int:
        return len(self.tensors.keypoints)

    def __reduce__(self) -> tuple:
        return Features, tuple(getattr(self, field.name) for field in fields(Features))


def bare_features(descriptors: torch.Tensor, metric: str) -> DeviceFeatures:
    """Descriptors that came without keypoints."""
    check_name("metric", metric, METRICS)
    if descriptors.ndim != 2:
        raise TiepointError(
            f"descriptors must be Features or have shape (N, D), not {tuple(descriptors.shape)}"
        )
    keypoints = descriptors.new_zeros((len(descriptors), FIELDS.value), dtype=torch.float32)
    return DeviceFeatures.of(Tensors(keypoints, descriptors.contiguous()), metric=metric)


def tensors_of(features: Features, device: torch.device) -> Tensors:
    """Any features of bytes or booleans, on the device."""
    if isinstance(features, DeviceFeatures):
        return Tensors(*(tensor.to(device) for tensor in features.tensors))
    keypoints = features.keypoints
    rows = np.c_[keypoints.xy, keypoints.frames.reshape(-1, 4), keypoints.scores]
    return Tensors(upload(rows, np.float32, device), upload(features.descriptors, np.uint8, device))
