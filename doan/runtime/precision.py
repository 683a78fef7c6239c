"""The precision names that settings accept."""

from typing import Literal

Precision = Literal["auto", "fp32", "bf16", "fp16"]
PRECISION_HELP = "auto, fp32, bf16 or fp16; auto is mixed precision where the hardware has it"
