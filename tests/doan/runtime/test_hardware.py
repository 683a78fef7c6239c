import pytest
import torch

from bank.errors import InputError
from doan.runtime.hardware import Hardware


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["cuda:99"], "'cuda:99' is not available"), (["mps"], "'mps' is not supported"), (["cpu", "int8"], "'int8'")],
)
def test_an_unusable_device_or_precision_is_refused_by_name(arguments, message):
    with pytest.raises(InputError, match=message):
        Hardware.choose(*arguments)


@pytest.mark.parametrize(("has_bf16", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_uses_bf16_only_with_the_instructions(monkeypatch, has_bf16, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True, "avx512_bf16": has_bf16})
    assert Hardware.choose("cpu").dtype == expected
