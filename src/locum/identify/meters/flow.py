"""Unbalanced power flows on the recovered feeder, by power-grid-model."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from locum.errors import LocumError
from locum.identify.meters.export import Circuit, library, power_grid_model_input, source_volts, table
from locum.identify.meters.result import MeteredFeeder

VALUES_AT_ONCE = 2**20


class Flow:
    """Studies add the change between two flows to the recorded voltages, which hold all that the model lacks.

    Arrays are (row, channel), over the customers' channels.
    """

    def __init__(self, feeder: MeteredFeeder) -> None:
        self.feeder, self.circuit = feeder, Circuit.of(feeder)
        self.count, components = len(self.circuit.nodes), power_grid_model_input(feeder)
        loads = components["asym_load"]
        self.load_ids = loads["id"][: self.count]
        is_used = (
            loads["p_specified"].any(axis=1) | loads["q_specified"].any(axis=1) | np.isin(loads["id"], self.load_ids)
        )
        self.model = library().PowerGridModel(components | {"asym_load": loads[is_used]})
        self.recorded, self.power = feeder.history.volts[:, : self.count], feeder.history.power[:, : self.count]
        self.phase = feeder.channels.phase[: self.count]

    def source(self, rows: Any) -> ndarray:
        return source_volts(self.feeder, self.feeder.history.volts[rows], self.feeder.history.power[rows])

    def solve(self, power: ndarray, source: ndarray) -> tuple[ndarray, ndarray]:
        """Volts at each channel, and at the busbar on its phase. A row with no steady state is NaN."""
        circuit, step = self.circuit, VALUES_AT_ONCE // len(self.circuit.starts)
        volts, busbar = np.empty((2, *power.shape), np.float32)
        for rows in (slice(start, start + step) for start in range(0, len(power), step)):
            drawn = power[rows, :, None] * circuit.wires
            update = {
                "asym_load": table(
                    "update",
                    "asym_load",
                    drawn.shape[:2],
                    id=self.load_ids,
                    p_specified=drawn.real,
                    q_specified=drawn.imag,
                ),
                "source": table("update", "source", (len(drawn), 1), u_ref=source[rows, None] / circuit.level),
            }
            found = self.model.calculate_power_flow(
                symmetric=False,
                calculation_method="iterative_current",
                error_tolerance=1e-7,
                max_iterations=60,
                update_data=update,
                output_component_types={"node": ["u"]},
                continue_on_batch_error=True,
            )["node"]["u"]
            if self.model.batch_error is not None:
                found[self.model.batch_error.failed_scenarios] = np.nan
            volts[rows], busbar[rows] = found[:, circuit.nodes, self.phase], found[:, -2, self.phase]
        return volts, busbar

    def shares(self, channels: ndarray) -> ndarray:
        """VA on one phase of each channel, for each VA that the (case, channel) bool `channels` share equally."""
        return channels / (channels * self.circuit.wires.sum(axis=1)).sum(axis=-1, keepdims=True)

    def error(self, seen_by: ndarray, amps: ndarray) -> ndarray:
        """The standard error of each case's change in voltage."""
        feeder = self.feeder
        amps = np.pad(amps, ((0, 0), (0, len(feeder.channels.phase) - self.count)))
        return feeder.uncertainty.of_drops(feeder.channels, seen_by, amps)[1]

    @property
    def is_sound(self) -> ndarray:
        return (self.feeder.details.is_sound & self.feeder.details.phase_is_sure)[: self.count]

    def profile(self, given: Any) -> ndarray:
        """(time,): the share of a new power that flows."""
        times = self.feeder.history.times
        if given is None:
            return np.ones(len(times))
        if isinstance(given, str):
            if given.strip().lower() != "solar":
                raise LocumError(f"Unknown profile {given!r}. Give solar, or none for a power that is always there.")
            exports = (-self.power.real).clip(0).sum(axis=1, dtype=float)
            if not exports.any():
                raise LocumError("No customer exports, so the sun's profile is unknown. Leave the profile out.")
            return exports / exports.max()
        values = pd.to_numeric(np.ravel(given), errors="coerce").astype(float)
        if values.shape != times.shape or not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
            raise LocumError(
                f"A profile needs a share of 0 or more for each of the {len(times):,} times in `history.times`."
            )
        return values
