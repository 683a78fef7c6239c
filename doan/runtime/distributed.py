"""Communication between the ranks of one run. Each function also works without a process group."""

import numpy as np
import torch
from torch import Tensor, nn
from torch import distributed as dist


def get_world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def get_rank() -> int:
    return dist.get_rank() if get_world_size() > 1 else 0


def wrap_distributed(module: nn.Module, device: torch.device) -> nn.Module:
    """Return `module` with its gradients averaged across ranks.

    Batch normalisation spans the ranks on CUDA. torch has no synchronised batch norm for CPUs.
    """
    if get_world_size() == 1:
        return module
    if device.type == "cuda":
        from timm.layers import convert_sync_batchnorm  # takes seconds to import, which `parse` need not spend

        module = convert_sync_batchnorm(module)  # torch's own would drop the activations inside timm's norms
    return nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True)


def average_across_ranks(tensor: Tensor) -> Tensor:
    """Return the mean of `tensor` over the ranks, with no gradient."""
    if get_world_size() == 1:
        return tensor
    total = tensor.detach().clone()
    dist.all_reduce(total)
    return total / get_world_size()


def gather_batch(rows: Tensor) -> Tensor:
    """Concatenate every rank's `rows`, for a loss that all ranks compute on the whole batch."""
    if get_world_size() == 1:
        return rows
    shards = _all_gather(rows.detach())
    if rows.requires_grad:
        # Only this rank computes the gradient of its rows, so it is scaled up to survive the averaging.
        shards[get_rank()] = rows.detach() + get_world_size() * (rows - rows.detach())
    return torch.cat(shards)


def barrier() -> None:
    """Wait until every rank has called this."""
    if get_world_size() > 1:
        dist.barrier()


def all_gather_bytes(message: bytes) -> list[bytes]:
    """Return every rank's `message`, in order of rank. Unlike `dist.all_gather_object`, it unpickles nothing."""
    lengths = torch.cat(_all_gather(torch.tensor([len(message)]))).tolist()
    padded = np.zeros(max(lengths), np.uint8)
    padded[: len(message)] = np.frombuffer(message, np.uint8)
    buffers = _all_gather(torch.from_numpy(padded))
    return [buffer[:length].numpy().tobytes() for buffer, length in zip(buffers, lengths, strict=True)]


def _all_gather(tensor: Tensor) -> list[Tensor]:
    tensor = tensor.contiguous()
    shards = [torch.empty_like(tensor) for _ in range(get_world_size())]
    dist.all_gather(shards, tensor)
    return shards
