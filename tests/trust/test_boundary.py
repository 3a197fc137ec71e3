"""Measures of a mesh's boundary, against shapes whose measures are known."""

import dataclasses

import numpy as np
import pytest
import pyvista
from numpy.testing import assert_allclose
from plates import plate

from locum.geometry import mesh_inputs
from locum.mesh_files import as_mesh
from locum.trust import shapes
from locum.trust.boundary import boundary_of
from locum.trust.outlines import USUAL_DEPARTURE


def without(mesh, cell):
    nodes = np.delete(mesh.cell_nodes.reshape(-1, 4), cell, axis=0).ravel()
    return dataclasses.replace(mesh, cell_types=mesh.cell_types[1:], cell_sizes=mesh.cell_sizes[1:], cell_nodes=nodes)


@pytest.mark.parametrize("is_split", [False, True])
def test_a_box_has_its_volume_area_centre_and_edges_however_it_is_meshed(is_split):
    box = pyvista.ImageData(dimensions=(2, 3, 4)).cast_to_unstructured_grid()
    found = boundary_of(as_mesh(box.triangulate() if is_split else box).geometry)

    assert_allclose(found.measures, [6, 22, *[0.5, 1, 1.5] * 2, 24 * np.pi / 2, 0, np.pi / 2, 0], atol=1e-6)
    assert found.euler_number == 2


def test_a_plate_with_a_hole_in_any_numbering():
    mesh, order = without(plate(4, 4, 3), 4), np.random.default_rng(0).permutation(16)
    mesh = dataclasses.replace(mesh, points=mesh.points[order], cell_nodes=order.argsort()[mesh.cell_nodes[::-1]])
    found, turns = boundary_of(mesh), [2 * np.pi, 2 * np.pi, np.pi / 2, np.pi / 2]

    assert_allclose(found.measures, [3 - 1 / 3, 8 + 8 / 3, *[1.5, 0.5, 0] * 2, *turns], atol=1e-6)
    assert found.euler_number == 0


def test_a_small_feature_that_training_never_had_stands_out():
    widths = np.linspace(1, 2, 12)
    arrays = shapes.fit_shapes(mesh_inputs([plate(round(9 * one), 9, one) for one in widths]), widths[:, None])
    usual = plate(21, 21, 1.5)
    nodes = usual.cell_nodes.copy()
    nodes[4 * 10] = len(usual.points)  # one cell at the wall lets go of its neighbour
    cracked = dataclasses.replace(usual, points=np.vstack([usual.points, usual.points[10]]), cell_nodes=nodes)
    meshes = [usual, without(usual, 10), cracked, plate(21, 21, 1.53), without(usual, 210)]
    found = shapes.departures(arrays, mesh_inputs(meshes), np.full((5, 1), 1.5))

    assert (found[shapes.UNLIKE] > USUAL_DEPARTURE).tolist() == [False, True, True, True, True]
    assert found[shapes.OTHER_HOLES].tolist() == [0, 0, 0, 0, 1]


def test_shells_and_clouds():
    tube = as_mesh(pyvista.Cylinder(radius=1, height=3, resolution=6, capping=False)).geometry
    ball = as_mesh(pyvista.Icosahedron()).geometry

    assert boundary_of(tube).measures[1] == pytest.approx(12) and boundary_of(tube).euler_number == 0
    assert not boundary_of(ball).measures.any() and boundary_of(ball).euler_number == 2
    assert not boundary_of(ball.cloud(ball.points)).measures.any()
