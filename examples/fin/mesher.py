"""Usage: mesher.py LENGTH_MM TAPER. Writes mesh.vtk: triangles over a fin that is 4 mm thick at its root."""

import sys

ACROSS = 5  # nodes through the thickness

length, taper = float(sys.argv[1]), float(sys.argv[2])
along = round(length / 1.5) + 1
points = []
for i in range(along):
    share = i / (along - 1)
    thickness = 4 * (1 - share * (1 - taper))
    points += [(length * share, thickness * (j / (ACROSS - 1) - 0.5)) for j in range(ACROSS)]
corners = [i * ACROSS + j for i in range(along - 1) for j in range(ACROSS - 1)]
triangles = [nodes for n in corners for nodes in ((n, n + ACROSS, n + ACROSS + 1), (n, n + ACROSS + 1, n + 1))]

lines = ["# vtk DataFile Version 4.2", "fin", "ASCII", "DATASET UNSTRUCTURED_GRID", f"POINTS {len(points)} double"]
lines += [f"{x} {y} 0" for x, y in points]
lines += [f"CELLS {len(triangles)} {4 * len(triangles)}", *(f"3 {a} {b} {c}" for a, b, c in triangles)]
lines += [f"CELL_TYPES {len(triangles)}", *["5"] * len(triangles)]
with open("mesh.vtk", "w") as file:
    print(*lines, sep="\n", file=file)
