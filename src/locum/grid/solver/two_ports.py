"""A branch as four coefficients, (origin, origin), (origin, end), (end, origin), (end, end), in per unit."""

import numpy as np
from numpy import ndarray

AC, DC = 0, 1
COEFFICIENTS = 8  # per line: four for AC, then four for DC


@np.errstate(divide="ignore", invalid="ignore")
def two_ports(
    r: ndarray, x: ndarray, shunt_or: ndarray, shunt_ex: ndarray, tap: ndarray, shift_deg: ndarray
) -> ndarray:
    """Shaped (lines, 8).

    An open line may have no impedance; its coefficients are then not finite, and a row that closes it diverges.
    AC: the current into an end is the sum of coefficient × voltage.
    DC: the power into an end is the sum of real part × angle + imaginary part, which carries the shift.
    """
    shift = np.radians(shift_deg)
    series, ratio = 1 / (r + 1j * x), tap * np.exp(1j * shift)
    ac = (series + shunt_or) / tap**2, -series / ratio.conj(), -series / ratio, series + shunt_ex
    b = 1 / (np.where(x == 0, r, x) * tap)  # a plain resistor would otherwise be a short circuit
    dc = b - 1j * b * shift, -b, -b, b + 1j * b * shift
    return np.stack([*ac, *dc], axis=1)
