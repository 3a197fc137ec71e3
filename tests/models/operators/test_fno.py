import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr

from locum.contracts import Examples, Task
from locum.errors import LocumError
from locum.fields import row_shapes
from locum.models.torch import training
from locum.models.torch.fno.axes import Spacing, resampled, spacing_of
from locum.models.torch.fno.layout import Layout
from locum.models.torch.fno.model import FourierOperator
from locum.models.torch.fno.symmetries import Symmetry, candidates
from locum.ragged import Ragged

pytest.importorskip("locum.models.torch.fno.library")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
SMALL = {"width": 12, "depth": 2, "modes": 8}


def waves(rows, points, seed=0):
    """Random waves, as they start and as they drift to the right and decay. The drift has no mirror image."""
    rng, x = np.random.default_rng(seed), np.arange(points) / points
    numbers, times = np.arange(1, 3)[:, None, None], np.linspace(0, 1, 3)[:, None]
    modes = np.exp(2j * np.pi * numbers * (x - 0.1 * times) - 0.2 * numbers**2 * times)
    amplitudes = (rng.normal(size=(rows, 2, 2)) @ [1, 1j]) * rng.uniform(0.2, 1, (rows, 1))
    u = np.tensordot(amplitudes, modes, 1).real
    return Examples({"start": u[:, 0]}, {"u": u})


def fitted(examples, device="cpu", val=None, checkpoint=None, **settings):
    task = Task(*map(row_shapes, examples), device=device, checkpoint=checkpoint)
    model = FourierOperator(task, **SMALL | settings)
    model.fit(*examples, val=val)
    return model


def relative(predicted, truth):
    return np.linalg.norm(predicted - truth) / np.linalg.norm(truth)


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def drifting(request):
    return fitted(waves(64, 16), request.param, waves(32, 16, seed=1), epochs=30)


@pytest.mark.parametrize("points", [16, 40, 11])
def test_a_trajectory_is_right_at_any_resolution(drifting, points):
    inputs, truth = waves(20, points, seed=2)

    assert relative(drifting.predict(inputs)["u"], truth["u"]) < 0.04


def test_only_symmetries_that_the_rows_show_are_used(drifting):
    assert list(drifting.symmetries.values()) == [Symmetry(negates=True)]


def test_uncertainty_ranks_rows_by_their_errors(drifting):
    inputs, truth = waves(100, 16, seed=2)
    errors = abs(drifting.predict(inputs)["u"] - truth["u"]).max(axis=(1, 2))

    assert spearmanr(drifting.uncertainty(inputs)["u"], errors)[0] > 0.5


def test_uncertainty_is_of_the_rows_asked_for_whatever_was_predicted_before(drifting):
    first, second = waves(4, 16, seed=3).inputs, waves(4, 16, seed=4).inputs
    drifting.predict(second)
    computed = drifting.uncertainty(first)["u"]
    assert not np.allclose(drifting.uncertainty(second)["u"], computed)
    drifting.predict(first)

    assert_array_equal(drifting.uncertainty(first)["u"], computed)


def test_a_saved_model_answers_the_same_on_the_cpu(drifting, tmp_path):
    inputs, loaded = waves(4, 16).inputs, FourierOperator(replace(drifting.task, device="cpu"), **SMALL)
    drifting.save(tmp_path)
    loaded.load(tmp_path)

    tolerance = 0 if drifting.device.type == "cpu" else 0.01  # a GPU convolves with fewer digits
    assert_allclose(loaded.predict(inputs)["u"], drifting.predict(inputs)["u"], atol=tolerance)


def test_bad_inputs_are_named(drifting):
    with pytest.raises(LocumError, match="'start' holds NaN or infinity in row 1"):
        drifting.predict({"start": np.array([[0.0], [np.nan]]).repeat(16, axis=1)})
    with pytest.raises(LocumError, match=r"'start' has shape \(1, 16, 2\)"):
        drifting.predict({"start": np.ones((1, 16, 2))})


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("grids", [[(8, 9), (12, 10)], [(4, 5, 3), (5, 4, 4)]])
def test_mixed_resolutions_with_channels_and_scalars_keep_their_shapes(grids, device):
    rng, axes = np.random.default_rng(0), len(grids[0])
    given = Ragged.of([rng.normal(size=(*grid, axes)) for grid in grids * 2], axes)
    inputs = {"given": given, "gain": rng.normal(size=4)}
    targets = {"first": given.with_values(1e5 + given.values[:, 0]), "pair": rng.normal(size=(4, 2))}
    predicted = fitted(Examples(inputs, targets), device, epochs=2, depth=1).predict(inputs)

    assert_array_equal(predicted["first"].sizes, given.sizes)
    assert_allclose(predicted["first"].values, 1e5, atol=5)
    assert predicted["pair"].shape == (4, 2) and np.isfinite(predicted["pair"]).all()


def test_interrupted_training_ends_as_unbroken_training(tmp_path, monkeypatch):
    rows, settings, save = waves(16, 8), {"epochs": 4, "checkpoint_seconds": 0}, training.save_checkpoint

    def save_and_stop(path, position, *state):
        save(path, position, *state)
        if position.epochs == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "save_checkpoint", save_and_stop)
        fitted(rows, checkpoint=tmp_path / "checkpoint", **settings)
    resumed, unbroken = fitted(rows, checkpoint=tmp_path / "checkpoint", **settings), fitted(rows, **settings)

    assert resumed.earlier_seconds > 0
    assert_array_equal(resumed.predict(rows.inputs)["u"], unbroken.predict(rows.inputs)["u"])


def test_a_budget_is_spent_and_kept(monkeypatch):
    ticks = iter(range(1000))
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))
    fitted(waves(16, 8), seconds=40, epochs=1)

    assert 36 <= next(ticks) <= 46


@pytest.mark.parametrize(("grid", "modes"), [((9,), [6]), ((8, 8), [8, 8]), ((4, 4), [8, 8]), ((6, 8, 9), [4, 4, 6])])
def test_the_faster_convolution_is_neuraloperators(grid, modes):
    from locum.models.torch.fno.library import SpectralConv, TruncatedSpectralConv

    torch.manual_seed(0)
    layer, x = TruncatedSpectralConv(3, 2, modes, factorization="ComplexDense"), torch.randn(2, 3, *grid)

    torch.testing.assert_close(layer(x), SpectralConv.forward(layer, x))


def test_wandb_is_neither_imported_nor_left_hidden():
    assert "neuralop" in sys.modules and "wandb" not in sys.modules


@pytest.mark.parametrize(
    ("given", "wanted", "layout"),
    [
        ((16, 16), (16, 16, 9), Layout(2, {"x": 0, "y": 0})),
        ((16,), (17, 16), Layout(1, {"x": 0, "y": 1})),
        ((3, 16, 16), (16, 16, 16), Layout(2, {"x": 1, "y": 1})),
        ((-1, -1, -1, 3), (), Layout(3, {"x": 0})),
        ((12,), (100,), Layout(1, {"y": 0})),
        ((100,), (90,), None),
        ((3,), (), None),
    ],
)
def test_the_grid_is_found_among_the_axes(given, wanted, layout):
    assert Layout.of(Task({"x": given}, {"y": wanted})) == layout


@pytest.mark.parametrize(
    ("spacing", "shape"),
    [
        (Spacing.PERIODIC, lambda x, k: np.cos(2 * np.pi * x + k)),
        (Spacing.START, lambda x, k: np.sin(x * (k + 1) / 2)),
        (Spacing.ENDS, lambda x, k: np.sin(np.pi * (k + 1) * x)),
        (Spacing.CENTRES, lambda x, k: x**k),
        (Spacing.CENTRES, lambda x, k: np.sin(np.pi * x) ** (k + 1)),
    ],
)
def test_fields_show_where_their_points_lie_and_are_resampled_there(spacing, shape):
    weights = np.random.default_rng(0).normal(size=(64, 3))
    coarse, fine = (weights @ [shape(spacing.positions(points), k) for k in range(3)] for points in (24, 48))

    assert spacing_of(coarse[..., None], 0) is spacing
    assert relative(resampled(coarse[..., None], [48], [spacing])[..., 0], fine) < 2e-3


def test_each_symmetry_undoes_itself_and_some_turn_a_gradient_as_they_should():
    height = torch.randn(1, 6, 6, generator=torch.Generator().manual_seed(0))

    def with_gradient(height):
        return torch.stack([height, *torch.gradient(height, dim=(1, 2))], dim=-1)

    fields = with_gradient(height)
    for rivals in candidates([(6, 6)], {"height": 1, "gradient": 2}):
        changed = [symmetry(fields, [1, 2]) for symmetry in rivals]
        assert all(symmetry(each, [1, 2]).equal(fields) for symmetry, each in zip(rivals, changed, strict=True))
        assert any(each.allclose(with_gradient(each[..., 0])) for each in changed)
