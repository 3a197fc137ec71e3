"""Labels, intervals and errors on faulty records from independent simulators.

python benchmarks/identify_records.py {feeders,dynamics} [--seeds N] [--only TEXT]
"""

import argparse
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from locum import LocumError
from locum.identify import identify

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import moving_records
import phasor_records

FEEDERS = {
    "cables": {},
    "gains": {"gain": 0.005},
    "lag, blended": {"lag": 0.3},
    "lag, shifted": {"lag": 0.3, "within": 3},
    "lag of an hour": {"lag": -4},
    "clocks, blended": {"clocks": 0.15},
    "clocks, shifted": {"clocks": 0.15, "within": 3},
    "switched": {"switched": 0.9, "days": 28},
    "rounded": {"step": 0.0043},
    "rounded, steady source": {"step": 0.0043, "drift": 0},
    "unmetered": {"unmetered": 0.3, "buses": 15},
    "unmetered solar": {"unmetered": 0.3, "buses": 15, "solar": 0.4},
    "gaps": {"gaps": 0.03, "buses": 40},
    "gaps, unmetered": {"gaps": 0.05, "buses": 20, "unmetered": 0.3},
    "all at once": {"unmetered": 0.2, "buses": 15, "solar": 0.3, "lag": 0.2, "gaps": 0.03, "switched": 0.5, "days": 28},
}
DYNAMICS = {
    f"{kind}, {title}": {"order": order} | changes
    for order, kind in ((1, "rooms"), (2, "masses"))
    for title, changes in {
        "steps": {},
        "no noise": {"noise": 0},
        "noisy": {"noise": 0.05, "input_noise": 0.05},
        "smooth": {"inputs": "smooth"},
        "between": {"inputs": "between"},
        "uneven, gaps": {"inputs": "smooth", "uneven": True, "gaps": 0.03},
        "coarse": {"step": 0.7},
        "free": {"inputs": "none", "noise": 0.001, "rows": 600, "step": 0.02 if order == 1 else 0.15},
        "hidden": {"nodes": 5, "hidden": 1},
        "hidden, noisy": {"nodes": 5, "hidden": 1, "noise": 0.05},
    }.items()
}


def of_feeder(changes: dict, seed: int, errors: list[float]) -> Counter:
    record = phasor_records.simulate(phasor_records.Case(**changes), seed)
    result = identify(record.table)
    counts = record.audit(result)
    for name, words in (("lags", "corrected"), ("switchings", "was switched at")):
        counts[name] += any(words in note for note in result.notes)
    if any(finding.what == "Every line" for finding in result.findings):
        return counts + Counter(rejected=1)
    for bus in record.metered[1 :: len(record.metered) // 4]:
        ours, true = result.what_if(generation={bus: 1}).buses.set_index("bus").loc[str(bus)], record.rise(bus, 1)
        errors.append(abs(ours["change_percent"] / true - 1))
        counts.update(answers=1, covered=bool(ours["low_percent"] < true < ours["high_percent"]))
        counts.update({"wrong answers": bool(ours["trust"] == "conditional" and errors[-1] > 0.1)})
    return counts


def of_motion(changes: dict, seed: int, errors: list[float]) -> Counter:
    table, truth = moving_records.simulate(moving_records.Case(**changes), seed)
    result = identify(table)
    if result.method != "dynamics":
        return Counter(static=1, wrong=int(np.count_nonzero(result.estimate.trust * result.matrix)))
    names = [term.name for term in result.library.terms]
    true = np.array([[truth.get((node, name), 0) for name in names] for node in result.outputs])
    errors.append(np.linalg.norm(result.matrix - true) / np.linalg.norm(true))
    return moving_records.audit(result, truth) + Counter({"wrong order": result.library.order != changes["order"]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["feeders", "dynamics"])
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--first", type=int, default=0, help="The first seed.")
    parser.add_argument("--only", default="", help="Run the cases whose title holds one of these words, between |.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cases, measure = (FEEDERS, of_feeder) if options.part == "feeders" else (DYNAMICS, of_motion)
    total = Counter()
    for title, changes in cases.items():
        if not any(word in title for word in options.only.split("|")):
            continue
        counts, errors = Counter(), []
        for seed in range(options.first, options.first + options.seeds):
            try:
                counts += measure(changes, seed, errors)
            except LocumError as error:
                counts[f"refused: {error}"[:60]] += 1
        total += counts
        sizes = f"error median {np.median(errors):.2%}, worst {max(errors):.2%}; " if errors else ""
        print(f"{title}: {sizes}{dict(counts)}", flush=True)
    print(f"All: {dict(total)}")


if __name__ == "__main__":
    main()
