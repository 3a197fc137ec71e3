"""An image as text in a scorecard: a byte a pixel, zipped, in base 64. The byte 0 is the background."""

import base64
import zlib
from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from locum.errors import LocumError

MOST_PIXELS = 2**20


@np.errstate(all="ignore")
def packed(image: ndarray, low: float, high: float) -> str:
    shares = (image - low) / (high - low if high > low else 1)
    levels = np.where(np.isfinite(shares), 1 + np.rint(254 * shares.clip(0, 1)), 0)
    return base64.b64encode(zlib.compress(levels.astype(np.uint8).tobytes())).decode()


def unpacked(text: str, size: Sequence[int], low: float, high: float) -> ndarray:
    """With NaN in the background."""
    try:
        raw = zlib.decompressobj().decompress(base64.b64decode(text), MOST_PIXELS)
        levels = np.frombuffer(raw, np.uint8).reshape(size)
    except (ValueError, TypeError, zlib.error) as error:
        raise LocumError(f"A picture in a scorecard is damaged ({error}). Score the model again.") from error
    return np.where(levels > 0, low + (levels - 1.0) / 254 * (high - low), np.nan)
