"""Reasons why a model cannot take a task, for its `unsuited`."""

from locum.contracts import Task
from locum.fields import ragged_names


def needs_fixed_shapes(task: Task) -> str | None:
    """For a model that lays each row's numbers side by side."""
    if ragged := ragged_names({**task.outputs, **task.inputs}):
        return f"it needs rows of one size, and those of {ragged[0]} may differ"
    return None
