"""Both tyre problems in GetFEM, as the peer for speed and as an outside check.

It needs only NumPy and GetFEM, so that the system's Python can run it (Debian: python3-getfem):

    /usr/bin/python3 benchmarks/tyre_getfem.py MESH.npz '{"force": 1e6}' OUT.npz
    /usr/bin/python3 benchmarks/tyre_getfem.py MESH.npz '{"time": [0, 5e-4], "bulk": 100}' OUT.npz
"""

import json
import sys
import time as clock

import getfem as gf
import numpy as np

RIM, CONTACT = 1, 2
STATIC = {"young": 5.98e6, "poisson": 0.495, "friction": 0.0}
ROLLING = {"c1": 1.0, "c2": 1.0, "bulk": 0.0, "friction": 0.6, "omega": 150.0, "drop": 1.0, "incremental": False}


class Wheel:
    def __init__(self, path: str, friction: float, tolerance: float) -> None:
        arrays, self.tolerance, self.rows = np.load(path), tolerance, []
        self.points, cells = arrays["points"], arrays["cells"]
        mesh = gf.Mesh("empty", 2)
        mesh.add_convex(gf.GeoTrans("GT_PK(2,2)"), self.points[cells[:, [0, 3, 1, 5, 4, 2]]].T)
        for region, name in (RIM, "rim_edges"), (CONTACT, "contact_edges"):
            mesh.set_region(region, np.array(np.nonzero(np.isin(cells[:, [4, 5, 3]], arrays[name][:, 2]))))
        self.quadratic, self.linear = gf.MeshFem(mesh, 2), gf.MeshFem(mesh, 2)
        self.quadratic.set_classical_fem(2)
        self.linear.set_classical_fem(1)
        self.rule = gf.MeshIm(mesh, gf.Integ("IM_TRIANGLE(4)"))
        self.split_rule = gf.MeshIm(mesh, gf.Integ("IM_STRUCTURED_COMPOSITE(IM_TRIANGLE(4),2)"))
        dofs = self.quadratic.basic_dof_from_cvid()[0].reshape(-1, 6, 2)
        self.dofs = np.empty((len(self.points), 2), int)
        self.dofs[cells[:, [0, 3, 1, 5, 4, 2]]] = dofs
        rim = self.points[np.unique(arrays["rim_edges"][:, :2])]
        self.centre = np.linalg.lstsq(np.c_[2 * rim, np.ones(len(rim))], (rim**2).sum(1), rcond=None)[0][:2]
        self.rim_radius = np.linalg.norm(rim - self.centre, axis=1).mean()

        self.model = model = gf.Model("real")
        model.add_fem_variable("u", self.quadratic)
        model.add_fem_data("before", self.quadratic)
        model.add_filtered_fem_variable("t", self.linear, CONTACT)
        model.add_filtered_fem_variable("hold", self.linear, RIM)
        model.add_initialized_data("mu", friction)
        model.add_macro("press", "pos_part(t(2) - 0.2 * (X(2) + u(2)))")
        model.add_macro("drag", "min(max(t(1) - 0.2 * (u(1) - before(1)), -mu * press), mu * press)")
        model.add_nonlinear_term(self.split_rule, "-t.Test_u + (t - [drag, press]).Test_t / 0.2", CONTACT)

    def solve(self) -> None:
        start = clock.process_time()
        iterations, converged = self.model.solve("max_res", self.tolerance, "max_iter", 40)
        seconds = clock.process_time() - start
        reaction = [gf.asm_generic(self.split_rule, 0, f"t({i})", CONTACT, self.model) for i in (1, 2)]
        self.rows.append((self.model.variable("u")[self.dofs], reaction, seconds, iterations, converged))


def static(path: str, force: float, young: float, poisson: float, friction: float, tolerance: float) -> Wheel:
    wheel = Wheel(path, friction, tolerance)
    model = wheel.model
    model.add_initialized_data("E", young)
    model.add_initialized_data("nu", poisson)
    model.add_initialized_data("load", force / (2 * np.pi * wheel.rim_radius))
    model.add_isotropic_linearized_elasticity_pstress_brick(wheel.rule, "u", "E", "nu")
    model.add_variable("sink", 1)
    weak = "-hold.Test_u + ([0, 1] * sink - u).Test_hold + (hold(2) + load + 1e-6 * sink) * Test_sink"
    model.add_linear_term(wheel.rule, weak, RIM)
    wheel.solve()
    return wheel


def rolling(path: str, time: list[float], tolerance: float, **given: float) -> Wheel:
    wheel = Wheel(path, given["friction"], tolerance)
    model, centre, drop = wheel.model, wheel.centre, given["drop"]
    model.add_initialized_data("c", [given["c1"], given["c2"]])
    model.add_finite_strain_elasticity_brick(wheel.rule, "Incompressible_Mooney_Rivlin", "u", "c")
    if given["bulk"]:
        model.add_nonlinear_term(wheel.rule, f"{given['bulk'] / 2} * sqr(Det(Id(2) + Grad_u) - 1)")
    model.add_fem_data("rigid", wheel.quadratic)
    model.add_linear_term(wheel.rule, "-hold.Test_u + (rigid - u).Test_hold", RIM)
    arms = (wheel.quadratic.basic_dof_nodes()[:, ::2].T - centre) @ [1, 1j]
    last = np.zeros_like(arms)
    for angle in given["omega"] * np.array(time):
        rigid = arms * (np.exp(-1j * angle) - 1) + angle * (abs(arms).max() - drop / 3) - 1j * drop
        model.set_variable("rigid", rigid.view(float))
        if given["incremental"]:
            model.set_variable("before", model.variable("u"))
        if wheel.rows or angle:  # start from the last step, carried along with the rim
            turn = (rigid[1] - rigid[0] + arms[1] - arms[0]) / (last[1] - last[0] + arms[1] - arms[0])
            model.set_variable("u", (rigid + turn * (model.variable("u").view(complex) - last)).view(float))
        wheel.solve()
        last = rigid
    return wheel


def main(mesh: str, settings: str, out: str) -> None:
    gf.util_trace_level(0)
    gf.util_warning_level(0)
    given = {"tolerance": 1e-6} | json.loads(settings)
    wheel = rolling(mesh, **ROLLING | given) if "time" in given else static(mesh, **STATIC | given)
    names = ("displacement", "reaction", "seconds", "iterations", "converged")
    np.savez(out, **dict(zip(names, zip(*wheel.rows, strict=True), strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
