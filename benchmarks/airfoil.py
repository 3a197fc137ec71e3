"""How true is the truth of `airfoil`? Solve NACA 0012 as the benchmark does and on a finer mesh, beside a wind tunnel.

Usage: python benchmarks/airfoil.py FOLDER [--fineness 2] [--finer 4.04,10.12]

It needs OpenFOAM and Gmsh, and keeps its runs in FOLDER. The measurements are Ladson's (NASA TM 4074, 1988), as NASA's
Turbulence Modeling Resource gives them: a Reynolds number of 6 million, with the boundary layer tripped by 80 grit.
"""

import argparse
from pathlib import Path

import locum
from locum.benchmark import find_use_case
from locum.command.cases import cases_in

NACA_0012 = {"thickness": 0.12, "camber": 0.0, "position": 0.4, "speed": 6e6 * 1.56e-5}
MEASURED = {  # by the angle in degrees: lift and drag
    -0.05: (-0.0126, 0.00809),
    4.04: (0.4316, 0.00823),
    8.30: (0.8873, 0.01050),
    10.12: (1.0707, 0.01201),
    12.12: (1.2605, 0.01332),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fineness", type=float, default=2.0, help="Of the finer mesh.")
    parser.add_argument("--finer", default="4.04,10.12", help="The angles to solve on it too.")
    options = parser.parse_args()
    finer = [float(angle) for angle in options.finer.split(",") if angle]
    if not set(finer) <= set(MEASURED):
        parser.error(f"--finer takes some of the measured angles: {list(MEASURED)}")

    plan = locum.load_benchmark("airfoil")
    runs = sorted([*((angle, 1.0) for angle in MEASURED), *((angle, options.fineness) for angle in finer)])
    print(" angle   nodes  CPU s     lift  measured     drag  measured   excess")
    with cases_in(options.folder, find_use_case(plan.use_case).program(plan)) as cases:
        for angle, fineness in runs:
            outcome = cases(NACA_0012 | {"angle": angle, "fineness": fineness})
            if outcome.failure:
                print(f"{angle:6.2f}  failed at a fineness of {fineness}: {outcome.detail}", flush=True)
                continue
            case, (true_lift, true_drag) = cases.read(outcome), MEASURED[angle]
            lift, drag = float(case.numbers["lift"]), float(case.numbers["drag"])
            print(
                f"{angle:6.2f} {len(case.mesh.geometry.points):7,} {outcome.cpu_seconds:6.1f} {lift:8.4f} "
                f"{true_lift:9.4f} {drag:8.5f} {true_drag:9.5f} {drag / true_drag - 1:+8.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
