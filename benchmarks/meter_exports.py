"""CPU time and peak memory of reading a large smart-meter export.

python benchmarks/meter_exports.py {folder,long,wide} PATH [--meters 500] [--days 365]

The export is written on the first run, and read on each later one. `folder` has a CSV file for each meter, with local
times and energies; `long` is one such CSV file with a column of meters; `wide` is a Parquet file.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from locum.identify.measurements import read_records


def write(layout: str, path: Path, meters: int, days: int) -> None:
    times, rng = (
        pd.date_range("2025-01-01", periods=96 * days, freq="15min", tz="Europe/Berlin"),
        np.random.default_rng(0),
    )
    stamps, columns = pa.array(times.strftime("%d.%m.%Y %H:%M")), {"time": times}
    if layout == "folder":
        path.mkdir()
    for meter in range(meters):
        kwh, kvarh = rng.gamma(2, [[0.1], [0.02]], (2, len(times))).round(3)
        readings = {"voltage [V]": (232 - 5 * kwh).round(1), "import [kWh]": kwh, "reactive [kvarh]": kvarh}
        if layout == "wide":
            columns |= {f"m{meter} {name}": values.astype(np.float32) for name, values in readings.items()}
            continue
        name = {"meter": pa.repeat(f"m{meter}", len(times))} if layout == "long" else {}
        with (path / f"m{meter}.csv" if layout == "folder" else path).open("ab") as file:
            options = csv.WriteOptions(include_header=not file.tell(), quoting_style="none")
            csv.write_csv(pa.table({"time": stamps} | name | readings), file, options)
    if layout == "wide":
        pd.DataFrame(columns).to_parquet(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layout", choices=["folder", "long", "wide"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--meters", type=int, default=500)
    parser.add_argument("--days", type=int, default=365)
    options = parser.parse_args()
    if not options.path.exists():
        write(options.layout, options.path, options.meters, options.days)
        return
    start = time.process_time()
    readings = read_records(options.path)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{readings.complete.sum():,} readings in {seconds:.1f} CPU seconds and {peak:.2f} GB.", *readings.notes)


if __name__ == "__main__":
    main()
