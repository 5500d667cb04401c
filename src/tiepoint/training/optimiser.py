"""Muon (Jordan et al., 2024): momentum, with each update's singular values evened out.

One optimiser serves all recipes, because in minutes of training it gets much further than SGD or Adam.
PyTorch's own takes neither convolutions nor a rate that changes inside a CUDA graph.
"""

import torch
from torch import Tensor, nn

from tiepoint.networks.layers.base import has_bfloat16

_MOMENTUM, _DECAY = 0.95, 0.05
_SIZE = 0.2  # an update's root mean square, in units of the rate; about Adam's
_MOST_ASPECT = 32  # a layer of few outputs would otherwise throw them about
_ROUNDS, _QUINTIC = 5, (3.4445, -4.775, 2.0315)  # Newton-Schulz, tuned by the authors


class Muon:
    """Updates a network's parameters.

    Attributes:
        rate: the learning rate, as a tensor to be filled in place.
        momenta: all the state, by the name of its parameter.
    """

    def __init__(self, network: nn.Module) -> None:
        self._parameters = dict(network.named_parameters())
        self.momenta = {name: torch.zeros_like(tensor) for name, tensor in self._parameters.items()}
        self.rate = torch.zeros((), device=next(network.parameters()).device)

    def descend(self, loss: Tensor) -> None:
        """One step."""
        gradients = torch.autograd.grad(loss, list(self._parameters.values()), allow_unused=True)
        with torch.no_grad():
            for (name, parameter), gradient in zip(self._parameters.items(), gradients, strict=True):
                if gradient is None:  # it belongs to another stage
                    continue
                ahead = gradient.lerp(self.momenta[name].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
                matrix = ahead.flatten(1) if ahead.ndim > 1 else ahead[None]
                if ahead.ndim > 1:
                    parameter.addcmul_(parameter, self.rate, value=-_DECAY)
                update = _orthogonal(matrix).reshape(parameter.shape)
                length = min(max(matrix.shape), _MOST_ASPECT * min(matrix.shape))
                parameter.addcmul_(update, self.rate, value=-_SIZE * length**0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    if len(matrix) == 1:
        return matrix
    linear, cubic, quintic = _QUINTIC
    matrix = matrix.bfloat16() if has_bfloat16(matrix.device) else matrix
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix.float()
