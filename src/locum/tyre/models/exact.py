"""The solvers as a surrogate, so that one piece of code scores everything."""

from locum.contracts import Fields, Task


class Exact:
    given = "physics"

    def __init__(self, task: Task) -> None:
        self._tyre, self._outputs = task.system, tuple(task.outputs)

    def predict(self, inputs: Fields) -> Fields:
        return self._tyre.solve(inputs, self._outputs)
