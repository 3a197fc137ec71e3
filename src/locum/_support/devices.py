"""Where to compute: "cpu", or another of torch's devices, such as "cuda" or "cuda:1"."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from locum.errors import LocumError, missing_extra


def torch_device(name: str) -> Any:
    try:
        import torch
    except ModuleNotFoundError as error:
        raise missing_extra(f"The device {name!r}", "torch") from error
    try:
        (probe := torch.zeros(1, device=name)).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise LocumError(
            f"torch cannot use the device {name!r} here ({str(error).splitlines()[0]}). Use --device cpu."
        ) from error
    return probe.device


def check_device(name: str) -> None:
    """Refuse a device that is not there, even for a model that would ignore it, since the scorecard names it."""
    if name != "cpu":
        torch_device(name)


@dataclass(frozen=True)
class NeedsDevice:
    """Makes the worker that unpickles it check a device. The machine that sends it need not have one."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return check_device, (self.name,)


def working_clock(device: str) -> Callable[[], float]:
    """The clock of a training budget. It stands still while other programs have the core, so they cost no accuracy.

    It counts the calling thread alone, which takes part in all work on a CPU. So more cores do more in the same time.
    """
    return time.thread_time if device == "cpu" else time.perf_counter
