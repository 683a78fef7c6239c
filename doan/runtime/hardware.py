"""The device on which models run, and their precision."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from bank.errors import InputError
from doan.runtime.linear import replace_linears
from doan.runtime.precision import Precision

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
SUPPORTED_DEVICE_TYPES = ("cpu", "cuda")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str = "auto", precision: Precision = "auto") -> Self:
        """Resolve "auto" to CUDA when present, and to the 16-bit type that the device computes natively."""
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        if str(device).partition(":")[0] not in SUPPORTED_DEVICE_TYPES:
            # torch has open reports of corrupt non-blocking copies to Apple's MPS, and the trainer makes such copies.
            raise InputError(f"The device {device!r} is not supported. Use auto, cpu, cuda or cuda:N; on a Mac, cpu.")
        try:
            resolved_device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"The device {device!r} is not available. Use auto, cpu or cuda:N.") from error
        if precision == "auto":
            return cls(resolved_device, _get_native_dtype(resolved_device))
        if precision not in DTYPES:
            raise InputError(f"The precision {precision!r} is unknown. Use auto, {', '.join(DTYPES)}.")
        return cls(resolved_device, DTYPES[precision])

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def cast_weights(self, network: nn.Module) -> None:
        """Cast in place the weights that autocast would otherwise cast at every call. For inference only."""
        replace_linears(network)
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.to(self.dtype)

    def __str__(self) -> str:
        return f"{self.device}, {str(self.dtype).removeprefix('torch.')}"


def _get_native_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # oneDNN also emulates bf16 on plain AVX-512, more slowly than fp32, so the test is for the instructions.
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
