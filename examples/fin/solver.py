"""Usage: solver.py FILE.ini. Steady heat conduction by linear finite elements, in plain Python. Writes result.vtk.

It stands in for your solver, and knows nothing of locum.
"""

import configparser
import math
import sys
from collections import Counter, defaultdict

CONDUCTIVITY = {"aluminium": 205.0, "copper": 390.0}  # W/m/K

deck = configparser.ConfigParser()
deck.read(sys.argv[1])
fin = deck["fin"]
with open(fin["mesh"]) as file:
    mesh = file.read()
rows = [line.split() for line in mesh.splitlines()[5:] if not line[0].isalpha()]
points = [(float(row[0]) / 1000, float(row[1]) / 1000) for row in rows if len(row) == 3]  # m
triangles = [[int(node) for node in row[1:]] for row in rows if len(row) == 4]

# Conduction within each triangle.
matrix = [defaultdict(float) for _ in points]
edges = Counter()
for nodes in triangles:
    opposite = [(nodes[k - 2], nodes[k - 1]) for k in range(3)]
    sides = [complex(*points[b]) - complex(*points[a]) for a, b in opposite]
    area = abs((sides[0].conjugate() * sides[1]).imag) / 2
    edges.update(tuple(sorted(edge)) for edge in opposite)
    for i, one in zip(nodes, sides, strict=True):
        for j, other in zip(nodes, sides, strict=True):
            matrix[i][j] += CONDUCTIVITY[fin["metal"]] * (one.conjugate() * other).real / (4 * area)

# Convection from every outer edge but the root's.
root = {node for node, (x, _) in enumerate(points) if x == 0}
loss = [0.0] * len(points)  # W/m/K
for (a, b), count in edges.items():
    if count == 1 and not {a, b} <= root:
        for node in a, b:
            loss[node] += fin.getfloat("cooling") * math.dist(points[a], points[b]) / 2
for node, own in enumerate(loss):
    matrix[node][node] += own

# Gaussian elimination from the tip to the root, and then back.
for node in reversed(range(len(root), len(points))):
    lower = {j: value for j, value in matrix[node].items() if j < node}
    for i in lower:
        for j in lower:
            matrix[i][j] -= lower[i] * lower[j] / matrix[node][node]
warming = [fin.getfloat("warming")] * len(root)
for node in range(len(root), len(points)):
    warming.append(-sum(value * warming[j] for j, value in matrix[node].items() if j < node) / matrix[node][node])

taken = sum(matrix[i][j] * warming[j] for i in root for j in root)
shed = sum(own * value for own, value in zip(loss, warming, strict=True))
with open("result.vtk", "w") as file:
    header = f"{mesh}POINT_DATA {len(points)}\nSCALARS warming double 1\nLOOKUP_TABLE default"
    print(header, *warming, sep="\n", file=file)
print(f"heat shed = {shed}\nimbalance {taken / shed - 1:.1e}\nFinished")
