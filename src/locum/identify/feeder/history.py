"""A feeder's record, made fit for regression: gaps filled, clocks aligned, and only the present switching state."""

from dataclasses import dataclass, replace

from locum.identify.feeder.clocks import aligned
from locum.identify.feeder.excerpt import Excerpt
from locum.identify.feeder.switching import last_change
from locum.identify.laws.estimate import EVERY_LINE, Finding
from locum.identify.measurements import Measurements
from locum.identify.measurements.gaps import filled

MOST_EXAMINED = 500  # buses


@dataclass(frozen=True)
class Present:
    measurements: Measurements
    notes: list[str]
    systematic: float = 0.0  # the relative error that correcting the clocks may leave
    doubt: Finding | None = None


def present_state(as_read: Measurements, whole: Measurements, substation: int) -> Present:
    """`whole` is the record with its gaps filled."""
    if len(whole.inputs) > MOST_EXAMINED:
        return Present(whole, [])
    present = Present(*aligned(whole, substation))
    change = last_change(Excerpt.of(present.measurements, substation))
    if change is None:
        return present
    moment = as_read.moment(change.step)
    if not change.has_enough_since:
        doubt = Finding(
            EVERY_LINE,
            f"the feeder or a meter changed at {moment}, and too few rows follow; these are the old lines",
            "Record for longer, or remove those last rows if the change was undone.",
        )
        return replace(Present(*aligned(filled(as_read.during(stop=change.step)), substation)), doubt=doubt)
    present = Present(*aligned(filled(as_read.during(start=change.step)), substation))
    note = f"The feeder was switched at {moment}. The lines are those of the present state, from the rows since then."
    return replace(present, notes=[note, *present.notes])
