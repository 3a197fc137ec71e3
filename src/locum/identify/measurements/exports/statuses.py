"""Which status flags mark a reading that was really measured."""

from collections import Counter

import numpy as np
from numpy import ndarray

from locum.errors import LocumError, listed

GOOD = {"", "ok", "good", "valid", "validated", "actual", "a", "measured", "metered", "real", "normal", "w", "v", "dst"}
BAD = {"e", "estimate", "estimated", "s", "substitute", "substituted", "interpolated", "calculated", "f", "n", "null"}
BAD |= {"bad", "invalid", "missing", "error", "fault", "failed", "suspect", "outage", "power failure", "power down"}
MOST_UNKNOWN = 0.2  # of the readings; more are not left out on a guess


def good_statuses(counts: Counter[str], notes: list[str]) -> ndarray:
    """A flag for each status. Codes differ between makers, so among those, only the commonest is good."""
    good = {word for word in counts if word in GOOD}
    codes = Counter({word: count for word, count in counts.items() if count and word not in GOOD | BAD})
    if codes and codes.most_common(1)[0][1] > sum(counts[word] for word in good):
        good.add(codes.most_common(1)[0][0])
    if sum(count for word, count in codes.items() if word not in good) > MOST_UNKNOWN * counts.total():
        raise LocumError(
            f"The statuses {listed(map(repr, codes))} are all common, and it is not known which mark sound readings. "
            "Replace them by 'ok' and 'bad', or remove the column."
        )
    if bad := [word for word in counts if counts[word] and word not in good]:
        notes.append(
            f"{sum(counts[w] for w in bad):,} readings count as gaps, for their status: {listed(map(repr, bad))}."
        )
    return np.array([word in good for word in counts])
