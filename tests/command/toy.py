"""A solver that is a few lines of shell, and so starts at once. It counts its runs in `calls.txt`."""

import tomli_w

import locum

SOLVER = """echo "$1 $2" >> "$CALLS"
awk -v x="$1" -v y="$2" 'BEGIN { if (x > LIMIT) { print "diverged"; exit } print "sum =", x + 2 * y; print "done" }'
"""


def write_toy(folder, script=SOLVER, limit=9, **changes):
    """Write `toy.toml` and its script. `changes` have dotted keys, with __ for the dots."""
    folder.mkdir(exist_ok=True)
    (folder / "solve.sh").write_text(script.replace("LIMIT", str(limit)))
    table = {
        "splits": {"train": 4, "val": 1, "test": 1},
        "parameters": {"x": [0, 1], "y": [1, 2]},
        "solver": {
            "run": ["sh", "@here@/solve.sh", "@x@", "@y@"],
            "converged": [{"has": "^done"}],
            "environment": {"CALLS": str(folder / "calls.txt")},
        },
        "results": {"total": {"pattern": r"sum = (\S+)"}},
    }
    for dotted, value in changes.items():
        *tables, key = dotted.split("__")
        (table[tables[0]] if tables else table)[key] = value
    (folder / "toy.toml").write_text(tomli_w.dumps(table))
    return folder / "toy.toml"


def calls(folder):
    return (folder / "calls.txt").read_text().splitlines() if (folder / "calls.txt").exists() else []


def generate(folder, **options):
    return locum.generate(folder / "toy.toml", folder / "data", **{"workers": 1, **options})
