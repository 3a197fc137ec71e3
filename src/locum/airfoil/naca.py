"""The outline of a NACA four-digit airfoil. Points are complex numbers, and lengths are shares of the chord."""

import numpy as np
from numpy import ndarray


def outline(thickness: float, camber: float, position: float, intervals: int) -> ndarray:
    """From the sharp tail along the upper side to the nose, and back along the lower one.

    Each side has `intervals` steps, which crowd at both ends. The mean line rises to `camber` at `position`.
    """
    x = (1 - np.cos(np.linspace(0, np.pi, intervals + 1))) / 2
    half_thickness = 5 * thickness * (0.2969 * x**0.5 - 0.126 * x - 0.3516 * x**2 + 0.2843 * x**3 - 0.1036 * x**4)
    bending = camber / np.where(x < position, position, 1 - position) ** 2
    mean_line = x + 1j * (camber - bending * (x - position) ** 2)
    normal = 1j * np.exp(1j * np.arctan(2 * bending * (position - x)))
    upper, lower = mean_line + half_thickness * normal, mean_line - half_thickness * normal
    return np.concatenate([upper[::-1], lower[1:]])
