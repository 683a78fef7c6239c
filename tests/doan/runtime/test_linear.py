from copy import deepcopy
from unittest.mock import patch

import torch

from doan.runtime.linear import replace_linears


def test_the_cpus_linear_layer_gives_torchs_outputs_and_gradients(monkeypatch):
    monkeypatch.setattr("doan.runtime.linear.USE_ONEDNN", True)
    torch.manual_seed(0)
    plain, x = torch.nn.Linear(24, 10), torch.randn(3, 24, 500).mT.requires_grad_()
    replace_linears(ours := deepcopy(plain))
    with patch("torch.nn.functional.conv2d", wraps=torch.conv2d) as convolve:
        with torch.no_grad(), torch.autocast("cpu"):
            torch.testing.assert_close(ours(x), plain(x), atol=0.02, rtol=0)
        found = [torch.autograd.grad(layer(x).sin().sum(), [x, *layer.parameters()]) for layer in (ours, plain)]
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-4)
    assert convolve.call_count == 2
