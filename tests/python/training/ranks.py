"""Runs a function in several processes that are joined by gloo on the loopback interface."""

import os
import runpy
import tempfile
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing

# Ranks are forked from a server that has done the slow imports once.
torch.multiprocessing.get_context("forkserver").set_forkserver_preload(
    ["pytest", "torch._dynamo", "torch.distributed.checkpoint.state_dict", "torch.distributed.optim"]
)


def _rank(rank, world_size, folder, file, name, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dist.init_process_group("gloo", f"file://{folder}/store", timedelta(seconds=120), world_size, rank)
    module = runpy.run_path(file)
    torch.save(module[name](*arguments), Path(folder, f"{rank}.pt"))
    dist.barrier()
    dist.destroy_process_group()


def on_ranks(world_size, function, *arguments):
    """What the function returns on each rank."""
    with tempfile.TemporaryDirectory() as folder:
        call = (world_size, folder, function.__code__.co_filename, function.__name__, arguments)
        torch.multiprocessing.start_processes(_rank, call, world_size, start_method="forkserver")
        return [torch.load(Path(folder, f"{rank}.pt")) for rank in range(world_size)]
