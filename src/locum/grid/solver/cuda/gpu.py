"""One GPU: its memory and streams, which torch manages, and the kernel's launch."""

import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from queue import LifoQueue
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from locum._support.cores import available_cores
from locum.errors import LocumError, missing_extra
from locum.grid.solver.cuda.binary import Binary
from locum.grid.solver.cuda.limits import MOST_LANES, WARP
from locum.grid.solver.cuda.stacks import Stack

STREAMS = 8
COPY_BYTES = 2**21  # the least that is worth a thread
_COPIERS = ThreadPoolExecutor(available_cores())  # threads start on first use


class Gpu:
    most_rows, most_lanes = WARP, MOST_LANES  # of a thread block

    def __init__(self, device: torch.device) -> None:
        properties = torch.cuda.get_device_properties(device)
        self.device, self.processors = device, properties.multi_processor_count
        self._binary = Binary((properties.major, properties.minor))
        # Always the same streams, since torch keeps freed memory apart for each.
        self._streams: LifoQueue[torch.cuda.Stream] = LifoQueue()
        for _ in range(STREAMS):
            self._streams.put(torch.cuda.Stream(device))

    def free_bytes(self, enough: float) -> int:
        """What torch holds but does not use takes long to count, so it is added only if the rest is not `enough`."""
        free = torch.cuda.mem_get_info(self.device)[0]
        if free < enough:
            free += torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return free

    @contextmanager
    def own_stream(self) -> Iterator[None]:
        stream = self._streams.get()
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            self._streams.put(stream)

    def finish(self) -> None:
        """Wait for the current stream."""
        torch.cuda.current_stream(self.device).synchronize()

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return torch.empty(shape, dtype=_torch_dtype(dtype), device=self.device)

    def staging(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """Host memory that the GPU can copy while it computes."""
        return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)

    def upload(self, nested: Any) -> Any:
        """The same tuples, with a tensor for each array. The copies are only queued."""
        if isinstance(nested, tuple):
            items = [self.upload(item) for item in nested]
            return nested._make(items) if hasattr(nested, "_make") else tuple(items)
        if not isinstance(nested, ndarray):
            return nested
        staged = self.staging(nested.shape, _torch_dtype(nested.dtype))
        copy_on_host(staged.numpy(), nested)
        return staged.to(self.device, non_blocking=True)

    def resident(self, nested: Any) -> Any:
        """Uploaded, and ready for any stream."""
        uploaded = self.upload(nested)
        self.finish()
        return uploaded

    def download(self, tensor: Any) -> ndarray:
        """It holds its values after `finish`."""
        return self.staging(tuple(tensor.shape), tensor.dtype).copy_(tensor, non_blocking=True).numpy()

    def launch(self, thread_blocks: int, shape: tuple[int, int], arguments: tuple) -> None:
        words: list[int] = []
        _flatten(arguments, words)
        with torch.cuda.device(self.device):
            stream = torch.cuda.current_stream()
            stream.query()  # binds the GPU to this thread
            self._binary.launch(thread_blocks, shape, stream.cuda_stream, arguments, np.array(words, np.int64))


def copy_on_host(target: ndarray, source: ndarray) -> None:
    """One thread copies, and above all touches new pages, far more slowly than a GPU takes or gives."""
    slices = min(source.nbytes // COPY_BYTES, available_cores())
    if slices < 2:
        np.copyto(target, source)
    else:
        list(_COPIERS.map(np.copyto, np.array_split(target, slices), np.array_split(source, slices)))


def open_gpu(name: str) -> Gpu:
    """`name` is "cuda", for torch's current GPU, or such as "cuda:1"."""
    if not torch.cuda.is_available():
        cause = "no NVIDIA GPU or driver was found" if torch.version.cuda else "this torch was built without CUDA"
        raise LocumError(f"Cannot use the device {name!r}: {cause}. Use the device 'cpu'.")
    index, count = int(name.partition(":")[2] or torch.cuda.current_device()), torch.cuda.device_count()
    if index >= count:
        raise LocumError(f"There is no device {name!r}. The last GPU here is 'cuda:{count - 1}'.")
    return _gpu(index)


@cache
def _gpu(index: int) -> Gpu:
    if not find_spec("numba_cuda"):
        raise missing_extra("Solving on a GPU", "cuda")
    return Gpu(torch.device("cuda", index))


@cache
def _torch_dtype(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def _flatten(value: Any, words: list[int]) -> None:
    """numba passes each address, size and number in nested tuples as a parameter of its own."""
    if isinstance(value, Tensor):
        words += value.data_ptr(), *value.shape
    elif isinstance(value, Stack):
        words += value.arrays.data_ptr(), *value.arrays.shape[1:]
    elif isinstance(value, tuple):
        for item in value:
            _flatten(item, words)
    else:
        words.append(struct.unpack("q", struct.pack("d", value))[0] if isinstance(value, float) else int(value))
