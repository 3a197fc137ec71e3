"""Timing shared by the benchmarks."""

import time
from collections.abc import Callable


def best_seconds(*contenders: Callable[[], object], repeats: int = 5) -> list[float]:
    """Each contender's best time after a warm-up. They take turns, so a busy spell slows all alike."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(repeats + 1):
        for contender, own in zip(contenders, times, strict=True):
            start = time.perf_counter()
            contender()
            own.append(time.perf_counter() - start)
    return [min(own[1:]) for own in times]
