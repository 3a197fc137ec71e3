"""Smart meters' readings: sizes of voltages, and powers, with no angles."""

from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray

TERMINALS = ("a", "b", "c")


@dataclass(frozen=True)
class Readings:
    """Readings at even steps. A channel is a single-phase meter, one terminal of a three-phase meter, or its total.

    A gap is NaN, and so is the whole column of a quantity that a channel does not record.
    """

    times: ndarray  # (time,) datetime64[ns]: the start of each interval, in UTC if the export's zone is known
    interval: float  # seconds
    meters: list[str]  # (channel,) in natural order, with a meter's terminals side by side
    terminals: list[str]  # (channel,) "a", "b" or "c" as the meter labels them; "" for its only channel
    volts: ndarray  # (time, channel), phase to neutral
    watts: ndarray  # (time, channel), consumption positive
    vars: ndarray  # (time, channel), inductive consumption positive
    unsigned_watts: ndarray  # (channel,) bool: only the size is known, as from a current and a power factor
    unsigned_vars: ndarray
    balanced: ndarray  # (channel,) bool: its volts were line to line, so its powers are totals of three phases
    notes: list[str] = field(default_factory=list)

    @property
    def channels(self) -> list[str]:
        """Such as `house` and `head_a`."""
        pairs = zip(self.meters, self.terminals, strict=True)
        return [f"{meter}_{terminal}" if terminal else meter for meter, terminal in pairs]

    @property
    def complete(self) -> ndarray:
        """(time, channel): where both the voltage and the active power were read."""
        return np.isfinite(self.volts) & np.isfinite(self.watts)
