"""The convolutional encoder of images, as matrix products on patches, which the engine records.

Its first layer is not trained. It whitens each 4×4 patch, over all channels and stacked frames,
so that an edge or a movement weighs as much as brightness does.
"""

import itertools
from collections.abc import Sequence
from typing import Annotated

import numba
import numpy as np
import torch
from torch import Tensor, nn

from ddpg_lightning.agent.actor_operations import built_in_operations
from ddpg_lightning.agent.networks import NO_ACTIVATION, RELU, Actor, Layer
from ddpg_lightning.engine.kernels.compiling import compiled
from ddpg_lightning.envs.spaces.images import FEATURES, Image
from ddpg_lightning.policy.operations import Operation

PATCH, GROUP, FILTERS = 4, 2, 64  # the second layer reads GROUP × GROUP patches
FEWEST_COMPONENTS, COMPONENT_SHARE = 32, 3
# Added to each component's variance: a share of the largest, and a few grey levels squared.
VARIANCE_SHARE, LEAST_VARIANCE = 3e-3, 4.0
# Between channels or frames, so that movement and colour get components though none was seen yet.
KEPT_COVARIANCE = 0.98
SHIFTS = list(itertools.product([0, -1, 1], repeat=2))
LEAST_SHIFTED_SIDE = 16  # in a smaller image, such as a grid of symbols, each place has a meaning


class Whitening(nn.Module):
    """Whitens one image's patches. `places`, [stack, image.size], finds its pixels in a row."""

    def __init__(self, image: Image, places: np.ndarray) -> None:
        super().__init__()
        _, height, width, inner = image.small
        grid = places.reshape(-1, height, width, inner).transpose(1, 2, 0, 3)
        reach = int(min(height, width) >= LEAST_SHIFTED_SIDE)
        patches = [patches_of(grid, reach * y, reach * x) for y, x in SHIFTS]
        self.patches = np.array(patches, np.uint32)  # [shift, patch, pixel]
        _, count, size = self.patches.shape
        components = min(size, max(FEWEST_COMPONENTS, size // COMPONENT_SHARE))
        self.weight = nn.Buffer(torch.zeros(size, components))
        self.bias = nn.Buffer(torch.zeros(components))
        self.groups, self.outputs = count // GROUP**2, count * components
        self.scratch: np.ndarray = np.empty(0)

    def fit(self, images: np.ndarray) -> None:
        """To the leading principal components of these images' patches."""
        x = images[:, self.patches[0]].reshape(-1, len(self.weight)).astype(float)
        channels = np.arange(x.shape[1]) % (x.shape[1] // PATCH**2)
        kept = np.where(channels == channels[:, None], 1, KEPT_COVARIANCE)
        variances, axes = np.linalg.eigh(np.cov(x.T, bias=True) * kept)
        floor = VARIANCE_SHARE * variances[-1] + LEAST_VARIANCE
        weight = (axes / np.sqrt(variances + floor))[:, -len(self.bias) :]
        self.weight.copy_(torch.tensor(weight))
        self.bias.copy_(torch.tensor(-x.mean(axis=0) @ weight))

    def forward(self, images: np.ndarray, shifts: np.ndarray) -> Tensor:
        """[N, pixels] bytes → [N, outputs], each row moved by its one of `SHIFTS`."""
        if len(self.scratch) != len(images):  # new memory would cost more than the arithmetic
            self.scratch = np.empty((len(images), self.patches[0].size), np.float32)
        quickest = gather if numba.config.DISABLE_JIT else compiled(gather)
        places = self.patches.reshape(len(SHIFTS), -1)
        quickest(np.ascontiguousarray(images), places, shifts.astype(np.int64), self.scratch)
        flat = torch.from_numpy(self.scratch).view(-1, len(self.weight)).to(self.weight.device)
        return torch.addmm(self.bias, flat, self.weight).view(len(images), -1)


def gather(
    images: Annotated[np.ndarray, numba.uint8[:, ::1]],
    places: Annotated[np.ndarray, numba.uint32[:, ::1]],
    shifts: Annotated[np.ndarray, numba.int64[::1]],
    out: Annotated[np.ndarray, numba.float32[:, ::1]],
) -> None:
    for row in range(len(images)):
        image, wanted, patches = images[row], places[shifts[row]], out[row]
        for at in range(len(wanted)):
            patches[at] = image[wanted[at]]


def patches_of(grid: np.ndarray, down: int, right: int) -> np.ndarray:
    """[height, width, ...] → [patch, pixel], group after group. Past an edge, the edge repeats."""
    side = PATCH * GROUP
    rows, columns = (
        (np.arange(size + -size % side) + shift).clip(0, size - 1)
        for size, shift in zip(grid.shape, (down, right), strict=False)
    )
    cut = grid[rows][:, columns].reshape(
        -1, GROUP, PATCH, len(columns) // side, GROUP, PATCH, grid[0, 0].size
    )
    return cut.transpose(0, 3, 1, 4, 2, 5, 6).reshape(-1, PATCH**2 * grid[0, 0].size)


class ImageEncoder(nn.ModuleList):
    """The trained layers: for each image a convolution, and a dense one with LayerNorm and tanh."""

    def __init__(self, whitenings: Sequence[Whitening]) -> None:
        super().__init__()
        for each in whitenings:
            layers = (
                Layer(each.outputs // each.groups, FILTERS, False, RELU),
                Layer(each.groups * FILTERS, FEATURES, True, NO_ACTIVATION),
            )
            self.extend(Actor((layer,), starts_small=False) for layer in layers)
        self.sizes = [each.outputs for each in whitenings]

    def pairs(self) -> list[tuple[Actor, Actor]]:
        layers = [each for each in self if isinstance(each, Actor)]
        return list(zip(layers[::2], layers[1::2], strict=True))

    def forward(self, numbers: Tensor, whitened: Tensor) -> Tensor:
        """What the actor and the critics read: the numbers, and then each image's features."""
        features = [numbers] if numbers.shape[1] else []
        for (convolution, dense), x in zip(
            self.pairs(), whitened.split(self.sizes, 1), strict=True
        ):
            maps = convolution(x.reshape(-1, convolution.layers[0].inputs))
            features.append(dense(maps.view(len(x), -1)).tanh())
        return torch.cat(features, dim=1)

    def operations(
        self, whitenings: Sequence[Whitening], numbers: np.ndarray, pixels: np.ndarray
    ) -> list[Operation]:
        """The same, from a policy's input, which has its numbers and its pixels at these places."""

        def convolution(weight: np.ndarray, bias: np.ndarray, patches: np.ndarray) -> Operation:
            return Operation("convolution", (weight, bias, patches.astype(np.int32)))

        one, zero = np.ones((1, 1), np.float32), np.zeros(1, np.float32)
        operations = [convolution(one, zero, numbers[:, None])] if len(numbers) else []
        for first, (second, dense) in zip(whitenings, self.pairs(), strict=True):
            earlier, (linear, relu, _) = len(operations), built_in_operations(second)
            whitening = first.weight.numpy(force=True), first.bias.numpy(force=True)
            groups = np.arange(first.outputs).reshape(first.groups, -1)
            operations += [Operation("recall", source=0)] * bool(earlier)
            operations.append(convolution(*whitening, pixels[first.patches[0]]))
            operations += [convolution(linear.arrays[0], linear.arrays[1], groups), relu]
            operations += built_in_operations(dense)
            operations += [Operation("append", source=earlier)] * bool(earlier)
        return operations
