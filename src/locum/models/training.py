"""The one training loop: Adam on a one-cycle schedule, with validation and early stopping."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from locum.errors import LocumError
from locum.progress import progress
from locum.settings import Settings

WINDOW_BYTES, BLOCKS_PER_WINDOW = 2**28, 64
WARM_UP = 0.1  # share of training over which the learning rate rises
Batch = tuple[Tensor, ...]


class Training(Settings):
    epochs: PositiveInt = 20
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 3e-3  # at its peak
    weight_decay: NonNegativeFloat = 0.0
    patience: PositiveInt = 8  # epochs without a better validation loss
    seconds: PositiveFloat | None = None  # a budget that takes the place of `epochs`; the result then varies by machine


@dataclass
class Feed:
    """Shuffled batches. Rows are encoded once if they fit in a window, and else window by window in each epoch."""

    rows: int
    encode: Callable[[ndarray | slice], tuple[ndarray, ...]]
    device: torch.device

    def __post_init__(self) -> None:
        self._window_rows = max(1, WINDOW_BYTES // sum(part.nbytes for part in self.encode(slice(1))))
        self._whole = self._load(slice(None)) if self.rows <= self._window_rows else None

    def _load(self, rows: ndarray | slice) -> Batch:
        return tuple(torch.from_numpy(part).to(self.device) for part in self.encode(rows))

    def _windows(self, rng: np.random.Generator) -> Iterator[Batch]:
        if self._whole is not None:
            yield self._whole
            return
        block = max(1, self._window_rows // BLOCKS_PER_WINDOW)
        firsts = rng.permutation(np.arange(0, self.rows, block))
        for chosen in np.array_split(firsts, math.ceil(len(firsts) / BLOCKS_PER_WINDOW)):
            rows = (np.sort(chosen)[:, None] + np.arange(block)).ravel()
            yield self._load(rows[rows < self.rows])

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        for window in self._windows(rng):
            order = torch.from_numpy(rng.permutation(len(window[0]))).to(self.device)
            for rows in order.tensor_split(math.ceil(len(order) / size)):
                yield tuple(part.index_select(0, rows) for part in window)


def fit(
    network: nn.Module,
    loss_of: Callable[[Batch], Tensor],
    train: Feed,
    val: Feed | None,
    settings: Training,
    seed: int,
    title: str,
) -> dict[str, list[float]]:
    """Leave `network` at its best epoch, and return the losses of each."""
    rng, start = np.random.default_rng(seed), time.perf_counter()
    optimiser = torch.optim.AdamW(
        network.parameters(), weight_decay=settings.weight_decay, betas=(0.9, 0.99), fused=True
    )
    # A small dataset still needs enough steps.
    size = min(settings.batch_size, max(16, train.rows // 64))
    history: dict[str, list[float]] = {"train": [], "val": [], "seconds": []}
    best, best_epoch, best_state, seen, done = math.inf, 0, None, 0, 0.0
    with progress(title, 100) as advance:
        while done < 1 and (len(history["train"]) - best_epoch < settings.patience or done < 0.5):
            network.train()
            total, rows, done_before = torch.zeros((), device=train.device), 0, done
            for batch in train.batches(size, rng):
                optimiser.param_groups[0]["lr"] = settings.learning_rate * _one_cycle(done)
                loss = loss_of(batch)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                total, rows, seen = total + loss.detach() * len(batch[0]), rows + len(batch[0]), seen + len(batch[0])
                done = (
                    (time.perf_counter() - start) / settings.seconds
                    if settings.seconds
                    else seen / (settings.epochs * train.rows)
                )
                if done >= 1:
                    break
            losses = {"train": total.item() / rows} | ({"val": _mean_loss(network, loss_of, val, rng)} if val else {})
            if not all(map(math.isfinite, losses.values())):
                raise LocumError(f"{title}: the loss is not finite ({losses}). Lower learning_rate, or check the rows.")
            for name, value in (losses | {"seconds": time.perf_counter() - start}).items():
                history[name].append(value)
            if (judged := losses.get("val", losses["train"])) < best:
                best, best_epoch = judged, len(history["train"])
                best_state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
            advance(100 * (done - done_before), f"epoch {len(history['train'])}, loss {judged:.2g}")
    network.load_state_dict(best_state or {})
    network.eval()
    return history


def _one_cycle(done: float) -> float:
    return (
        0.04 + 0.96 * done / WARM_UP
        if done < WARM_UP
        else 0.5 + 0.5 * math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))
    )


@torch.no_grad()
def _mean_loss(network: nn.Module, loss_of: Callable[[Batch], Tensor], feed: Feed, rng: np.random.Generator) -> float:
    network.eval()
    return sum(loss_of(batch).item() * len(batch[0]) for batch in feed.batches(1024, rng)) / feed.rows
