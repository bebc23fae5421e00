"""Data-parallel training under torchrun: each process plays a share of every batch, and all take the same step.

Outside `joined`, there is one process, and each function here does nothing or what it would do alone.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import compress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn

from textgym.errors import InputError

_TIMEOUT = timedelta(minutes=10)  # for a machine that falls silent; a process that dies is noticed at once
_BUCKET = 1 << 24  # gradient entries sent at once
rank, size = 0, 1


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Work with the other processes that torchrun started, if there are any."""
    global rank, size
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=_TIMEOUT)
    rank, size = distributed.get_rank(), distributed.get_world_size()
    try:
        yield
    finally:
        rank, size = 0, 1
        distributed.destroy_process_group()


def share_of(rows: int) -> slice:
    """This process's rows of a batch."""
    return slice(rank * rows // size, (rank + 1) * rows // size)


def total(values: Tensor) -> Tensor:
    """The sum over the processes, with no gradient."""
    if size == 1:
        return values.detach()
    summed = values.detach().clone()
    with _together():
        distributed.all_reduce(summed)
    return summed


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """This process's part of the mean over the whole batch: the parts' mean is that mean."""
    return values[mask].mean() * (mask.sum() * size / total(mask.sum()))


def whitened(values: Tensor, mask: Tensor) -> Tensor:
    """With mean 0 and deviation 1 over the whole batch's words."""
    centred = values - total(masked_mean(values, mask)) / size
    return centred / (total(masked_mean(centred.square(), mask)) / size).sqrt().add(1e-8)


def average_gradients(parameters: Iterable[nn.Parameter]) -> None:
    """A weight that no process has a gradient for keeps none, so that Adam passes over it."""
    if size == 1:
        return
    parameters = list(parameters)
    anywhere = total(torch.tensor([parameter.grad is not None for parameter in parameters], dtype=torch.int32))
    used, bucket = list(compress(parameters, anywhere)), []
    for parameter in used:
        parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        bucket.append(parameter.grad)
        if parameter is used[-1] or sum(map(torch.numel, bucket)) >= _BUCKET:
            means = total(torch.cat([gradient.flatten() for gradient in bucket])).div_(size)
            for gradient, mean in zip(bucket, means.split([*map(torch.numel, bucket)]), strict=True):
                gradient.copy_(mean.view_as(gradient))
            bucket = []


def copy_from_first(module: nn.Module) -> None:
    for weight in module.parameters() if size > 1 else ():
        with _together():
            distributed.broadcast(weight.detach(), 0)


def gathered[Value](value: Value) -> list[Value]:
    """Each process's value, by rank."""
    values: list[Any] = [value] * size
    if size > 1:
        with _together():
            distributed.all_gather_object(values, value)
    return values


def averaged(metrics: dict[str, Any]) -> dict[str, Any]:
    """The mean of each float, and the sum of the `words`."""
    each = gathered(metrics)
    means = {key: sum(one[key] for one in each) / size for key in metrics if isinstance(metrics[key], float)}
    return metrics | means | {"words": sum(one["words"] for one in each)}


@contextlib.contextmanager
def run_folder(path: Path, files: Iterable[str]) -> Iterator[Path]:
    """Only the first process writes to `path`. Each other one gets a scratch folder with copies of these files."""
    if size == 1:
        yield path
        return
    copies = gathered({name: (path / name).read_bytes() for name in files if not rank and (path / name).is_file()})[0]
    with tempfile.TemporaryDirectory() as scratch:
        for name in list(copies) if rank else ():
            Path(scratch, name).parent.mkdir(exist_ok=True)
            Path(scratch, name).write_bytes(copies[name])
        copies.clear()
        yield Path(scratch) if rank else path


@contextlib.contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"Process {rank} cannot work with the other {size - 1}; one may have died ({reason:.200}). "
            "Start the job again with --resume to continue from its last checkpoint."
        ) from None
