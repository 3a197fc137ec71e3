"""One output, once fitted: its modes, and the regression of their amplitudes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from locum.models.pod.fitting import Fit
from locum.models.pod.regression import Regression


@dataclass(frozen=True, eq=False)
class Output:
    """Its rows are `regression(features) @ modes`.

    Attributes:
        left_out: The amplitudes that each training row would have got if it had been left out.
        left_out_deviations: Likewise.
    """

    regression: Regression
    modes: ndarray
    left_out: ndarray
    left_out_deviations: ndarray

    @classmethod
    def of(cls, fit: Fit, basis: ndarray) -> "Output":
        return cls(fit.regression, fit.directions.astype(basis.dtype) @ basis, fit.amplitudes, fit.deviations)

    def vectors(self, amplitudes: ndarray) -> ndarray:
        return amplitudes.astype(self.modes.dtype) @ self.modes

    def per_entry(self, deviations: ndarray) -> ndarray:
        """From the norm of an error to its root mean square, in the output's unit."""
        return deviations / np.sqrt(self.modes.shape[1])

    def arrays(self) -> dict[str, ndarray]:
        arrays = {"modes": self.modes, "left_out": self.left_out, "left_out_deviations": self.left_out_deviations}
        return self.regression.arrays() | arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, ndarray]) -> "Output":
        return cls(Regression.from_arrays(arrays), arrays["modes"], arrays["left_out"], arrays["left_out_deviations"])
