import numpy as np


def varied(grid, rows, seed=0):
    """Each load within a tenth of its own, and one line out."""
    rng = np.random.default_rng(seed)
    factor = rng.uniform(0.9, 1.1, (rows, len(grid.load_names)))
    status = np.arange(len(grid.line_names)) != rng.integers(len(grid.line_names), size=(rows, 1))
    return {"load_p": grid.base["load_p"] * factor, "load_q": grid.base["load_q"] * factor, "line_status": status}
