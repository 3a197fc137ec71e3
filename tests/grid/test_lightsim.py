import numpy as np
import pytest

from locum.grid.lightsim import OneAtATime


@pytest.mark.parametrize("name", ["grid14-remedial", "grid36-remedial", "grid118-competition"])
def test_lightsim2grid_finds_the_currents_that_we_stored(datasets, name):
    data = datasets(name)
    rows = data["ood"]
    predicted = OneAtATime(data.system).predict({key: rows[key] for key in data.benchmark.inputs})
    np.testing.assert_allclose(predicted["a_or"], rows["a_or"], rtol=1e-4, atol=0.05)  # it takes float32 per unit
