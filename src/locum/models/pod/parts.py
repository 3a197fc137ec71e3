"""Keep the arrays of a model's parts in one file, under names with a prefix for each part."""

from collections.abc import Iterator, Mapping

from numpy import ndarray


def prefixed(prefix: str, arrays: Mapping[str, ndarray]) -> dict[str, ndarray]:
    return {f"{prefix}/{name}": values for name, values in arrays.items()}


class Part(Mapping[str, ndarray]):
    """The inverse of `prefixed`. It is a view, so that the file reports an array that is missing."""

    def __init__(self, arrays: Mapping[str, ndarray], prefix: str) -> None:
        self._arrays, self._prefix = arrays, f"{prefix}/"

    def __getitem__(self, name: str) -> ndarray:
        return self._arrays[self._prefix + name]

    def __contains__(self, name: object) -> bool:
        return f"{self._prefix}{name}" in self._arrays

    def __iter__(self) -> Iterator[str]:
        return (name.removeprefix(self._prefix) for name in self._arrays if name.startswith(self._prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)
