"""`auto` on neuraloperator's small Darcy and Burgers data, through `from_arrays`.

    python benchmarks/auto_on_grids.py FOLDER [--seconds 30]

FOLDER is as for operators.py. The first 50 training rows are `val`. Errors are the mean relative L2 of the test rows.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from operators import VALIDATED, relative_l2

import locum
import locum.models.torch.fno.library  # loaded before the budget starts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    for name in "darcy", "burgers":
        known, test = (np.load(options.folder / f"{name}_{split}_16.npz") for split in ("train", "test"))
        train, val = ((known["x"][rows], known["y"][rows]) for rows in (np.s_[VALIDATED:], np.s_[:VALIDATED]))
        with tempfile.TemporaryDirectory() as folder:
            data = locum.from_arrays(Path(folder) / name, train, val=val, test=(test["x"], test["y"]))
            model = locum.train("auto", data, settings={"seconds": options.seconds}, calibrate=False)
        error = relative_l2(model.predict({"x": test["x"]})["y"], test["y"])
        print(f"{name}: {error:.2%}.", *model.training["notes"])


if __name__ == "__main__":
    main()
