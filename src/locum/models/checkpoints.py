"""All that interrupted training needs to go on as if it had not stopped, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.optim import Optimizer

from locum.errors import LocumError
from locum.folders import replacing

FORMAT = "1"


@dataclass
class Position:
    """How far training has come."""

    shuffler: Any  # the random generator's state at the start of this epoch
    done: float = 0.0  # share of the schedule
    seconds: float = 0.0
    rows_seen: int = 0
    epoch_batches: int = 0
    epoch_rows: int = 0
    epoch_loss: float = 0.0  # summed over rows
    best_epoch: int = 0
    best_loss: float | None = None
    history: dict[str, list[float]] = field(default_factory=lambda: {"train": [], "val": [], "seconds": []})

    @property
    def epochs(self) -> int:
        return len(self.history["train"])


def save_checkpoint(
    path: Path, position: Position, network: nn.Module, optimiser: Optimizer, best: dict[str, Tensor]
) -> None:
    groups = {"network": network.state_dict(), "best": best} | optimiser.state_dict()["state"]
    tensors = {
        f"{group}/{name}": tensor.cpu().contiguous().clone()
        for group, own in groups.items()
        for name, tensor in own.items()
    }
    with replacing(path) as unfinished:
        unfinished.write_bytes(save(tensors, {"format": FORMAT, "position": json.dumps(asdict(position))}))


def load_checkpoint(path: Path, network: nn.Module, optimiser: Optimizer) -> tuple[Position, dict[str, Tensor]]:
    """Restores the network and the optimiser. Returns the position, and the weights of the best epoch."""
    groups: dict[str, dict[str, Tensor]] = {"best": {}}
    try:
        with safe_open(path, "pt") as file:
            about = file.metadata()
            if about["format"] != FORMAT:
                raise ValueError(f"it has format {about['format']}, and this locum reads {FORMAT}")
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        network.load_state_dict(groups.pop("network"))
        best = groups.pop("best")
        optimiser.load_state_dict(optimiser.state_dict() | {"state": {int(k): own for k, own in groups.items()}})
        return Position(**json.loads(about["position"])), best
    except (SafetensorError, RuntimeError, ValueError, KeyError, TypeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise LocumError(f"Training cannot resume from {path} ({cause}). Delete it to start again.") from error
