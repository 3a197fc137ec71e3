"""Times as tables write them."""

import warnings

import pandas as pd

MOST_MIXED_TIMES = 100_000  # times in several spellings are read one by one


def read_times(times: pd.Series) -> pd.Series | None:
    """Numbers or UTC times, if every cell can be read.

    Of day-first and month-first, a reading that finds the rows in order wins, and else the one with the shorter span.
    """
    readings = [times] if times.dtype.kind in "fiumM" else [pd.to_numeric(times, errors="coerce")]
    for spelling in "ISO8601", None, "mixed":  # a spreadsheet leaves the hour off at midnight
        if all(reading.hasnans for reading in readings) and (spelling != "mixed" or len(times) <= MOST_MIXED_TIMES):
            with warnings.catch_warnings(action="ignore"):
                readings = [
                    pd.to_datetime(times, errors="coerce", utc=True, format=spelling, dayfirst=first)
                    for first in ((False,) if spelling == "ISO8601" else (False, True))
                ]
    readings = [reading for reading in readings if not reading.hasnans]
    if not readings:
        return None
    return min(readings, key=lambda reading: (not reading.is_monotonic_increasing, reading.max() - reading.min()))
