"""Linear layers through oneDNN on a CPU.

torch dispatches a 1x1 convolution to oneDNN, in fp32 only if it has several threads. On AMD processors with
AVX-512 that is faster than the library behind torch's fp32 matrix product. In 16 bits it saves a pass over the result,
but has the slower backward pass. With only AVX2 it is slower, and is not used. `python -m benchmarks cpu-tuning`
measures the gain.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

USE_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
# With fewer rows, oneDNN's copy of the weights costs more than it saves.
MIN_ROW_COUNT_FP32 = 128
MIN_ROW_COUNT_16_BIT = 1024


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Computes the same as `torch.nn.functional.linear`."""
    if not _is_convolution_faster(x, weight):
        return F.linear(x, weight, bias)
    image = x.reshape(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)  # channels-last (1, D, 1, rows)
    return F.conv2d(image, weight[..., None, None], bias).permute(0, 2, 3, 1).view(*x.shape[:-1], -1)


def _is_convolution_faster(x: Tensor, weight: Tensor) -> bool:
    if not USE_ONEDNN or not x.is_cpu or torch.compiler.is_compiling() or not weight.numel():
        return False
    row_count = x.shape[:-1].numel()
    if torch.is_autocast_enabled("cpu"):
        return row_count >= MIN_ROW_COUNT_16_BIT and not torch.is_grad_enabled()
    return row_count >= MIN_ROW_COUNT_FP32


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def replace_linears(network: nn.Module) -> None:
    """Make every plain linear layer of `network` use `linear`. Its weights and their names are unchanged."""
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = Linear
