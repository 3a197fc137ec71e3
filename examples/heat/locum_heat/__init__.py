"""Steady heat conduction in a rod of equal cells, with both ends held at the ambient temperature."""

import numpy as np

import locum


class Rod(locum.Settings):
    cells: int = 32
    conductance: float = 2.0  # W/K, between neighbouring cells; half a cell, to an end, conducts twice that


class Heating(locum.Settings):
    heaters: int = 1


class Exact:
    given = "physics"

    def __init__(self, task: locum.Task) -> None:
        rod = task.system
        balance = 2 * np.eye(rod.cells) - np.eye(rod.cells, k=1) - np.eye(rod.cells, k=-1)
        balance[0, 0] = balance[-1, -1] = 3
        self.kelvin_per_watt = np.linalg.inv(rod.conductance * balance)

    def predict(self, inputs: dict) -> dict:
        return {"warming": inputs["power"] @ self.kelvin_per_watt}


def energy_balance(case: locum.Evidence, tolerance: float) -> locum.Tally:
    """What the heaters put in leaves through the two ends."""
    warming = case.predicted["warming"]
    leaving = 2 * case.system.conductance * (warming[:, 0] + warming[:, -1])
    return locum.Tally.of(case.inputs["power"].sum(axis=1), leaving, tolerance)


class Heat(locum.SimpleUseCase):
    system_settings, sampling_settings, exact = Rod, Heating, Exact
    units = {"power": "W", "warming": "K"}
    laws = {"energy_balance": locum.Law("Energy balances", ("warming",), energy_balance, tolerance=0.5, unit="W")}

    def draw(self, system: Rod, sampling: Heating, rows: int, rng: np.random.Generator) -> dict:
        place = (np.arange(system.cells) + 0.5) / system.cells
        centre, peak = rng.uniform(0.1, 0.9, (2, rows, sampling.heaters, 1))
        return {"power": (5 * peak * np.exp(-(((place - centre) / 0.08) ** 2))).sum(axis=1)}
