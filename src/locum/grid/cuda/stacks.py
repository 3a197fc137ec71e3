"""Work arrays of all crews at once, and how each crew finds its own."""

from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from locum.grid.solver.spans import type_of


class Stack(NamedTuple):
    """Equal arrays along the first axis. The kernel is given the first of them."""

    arrays: Any


def _is_stack(kind: type_of) -> bool:
    return getattr(kind, "instance_class", None) is Stack


def _unstacked(kind: type_of) -> type_of:
    if not isinstance(kind, types.BaseTuple):
        return kind
    if _is_stack(kind):
        return kind[0]
    return types.BaseTuple.from_types([_unstacked(item) for item in kind], getattr(kind, "instance_class", None))


@intrinsic
def nth(_: Any, nested: type_of, index: type_of) -> Any:
    """The same tuples, with one span for each stack."""

    def convert(context: Any, builder: Any, kind: type_of, value: Any, offset: Any) -> Any:
        if not isinstance(kind, types.BaseTuple):
            return value
        items = [
            convert(context, builder, item, builder.extract_value(value, k), offset) for k, item in enumerate(kind)
        ]
        if not _is_stack(kind):
            return context.make_tuple(builder, _unstacked(kind), items)
        (span,) = items
        for axis in range(kind[0].ndim):
            offset = builder.mul(offset, builder.extract_value(span, 1 + axis))
        return builder.insert_value(span, builder.gep(builder.extract_value(span, 0), [offset], inbounds=True), 0)

    return _unstacked(nested)(nested, types.intp), lambda context, builder, _, args: convert(
        context, builder, nested, *args
    )
