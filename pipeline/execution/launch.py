"""Running one command as several processes, through torchrun."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from io import StringIO
from typing import NoReturn

import torch
from torch import distributed as dist

from bank.errors import InputError
from doan.runtime.hardware import Hardware
from pipeline.execution.params import LaunchParams

PROCESS_GROUP_TIMEOUT = timedelta(hours=12)  # the other ranks wait while rank 0 writes a report


@contextmanager
def launch_processes(params: LaunchParams, device: str, rendezvous_id: str = "doan") -> Iterator[bool]:
    """Run this command under torchrun and exit with it or, under torchrun, join the process group.

    Yields whether this process has rank 0. Only nodes with an equal `rendezvous_id` join each other.
    """
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        if params.processes * params.nodes > 1:
            _run_torchrun(params, rendezvous_id)
        yield True
        return
    uses_cuda = Hardware.choose(device).device.type == "cuda"
    if uses_cuda:
        if ":" in device or int(os.environ["LOCAL_WORLD_SIZE"]) > torch.cuda.device_count():
            raise InputError("Each process needs a GPU of its own. Leave the device at auto, or start fewer processes.")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("cpu:gloo,cuda:nccl" if uses_cuda else "gloo", timeout=PROCESS_GROUP_TIMEOUT)
    warnings.filterwarnings("ignore", "Grad strides do not match")  # of 1x1 convolutions, whose layouts are the same
    is_main_process = dist.get_rank() == 0
    with redirect_stdout(sys.stdout if is_main_process else StringIO()):
        yield is_main_process
    dist.destroy_process_group()


def _run_torchrun(params: LaunchParams, rendezvous_id: str) -> NoReturn:
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.elastic.rendezvous import RendezvousError

    options = [f"--nproc-per-node={params.processes}"]
    if params.nodes == 1:
        options.append("--standalone")
    else:
        options += [
            f"--nnodes={params.nodes}",
            "--rdzv-backend=c10d",
            f"--rdzv-endpoint={params.rendezvous}",
            f"--rdzv-id={rendezvous_id}",
            f"--rdzv-conf=join_timeout={params.timeout},read_timeout={params.timeout}",
        ]
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // params.processes)))
    logging.disable(logging.ERROR)  # torchrun's failure report would hide the process's own message
    try:
        run.run(run.parse_args([*options, "-m", "pipeline", *sys.argv[1:]]))
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        raise InputError(f"Process {rank} exited with status {failure.exitcode}. See its message above.") from error
    except RendezvousError as error:
        raise InputError(
            f"The rendezvous of {params.nodes} nodes at {params.rendezvous} timed out or lost its connection. Start "
            f"the same stage with the same settings on every node within launch.timeout ({params.timeout} seconds), "
            "and check that each can reach launch.rendezvous."
        ) from error
    except SignalException as error:
        sys.exit(128 + error.sigval)
    sys.exit(0)
