"""The two passes around the grouped products of a mixture of experts."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple

from gemmsmith import _gemmsmith
from gemmsmith._frameworks import Result, Viewer, framework_of
from gemmsmith._operands import Array
from gemmsmith._types import type_of


class Routes(NamedTuple, Generic[Array]):
    """Each choice of an expert becomes a row. Rows are sorted by expert, and then by token. All are int32."""

    offsets: Array  #: For each expert, where its rows end, as grouped_matmul() takes them.
    row_tokens: Array  #: For each row, its token, as `a_rows` takes them. Rows that are left over have -1.
    choice_rows: Array  #: For each choice, its row, as combine() takes them. One that names no expert has -1.
    row_choices: Array  #: For each row, the place of its choice in the flattened choices, or -1.


def _fill_routes(viewer: Viewer, outputs: Sequence[Any], choices: Any) -> None:
    _gemmsmith.routing(viewer.view("choices", choices), [viewer.view("a route", one, True) for one in outputs]).run()


def route(choices: Array, experts: int) -> Routes[Array]:
    """Sorts a tokens x top_k matrix of chosen experts, on its device. A choice outside range(experts) gets no row."""
    framework, like = framework_of("choices", choices)
    shape = tuple(like.shape)
    if len(shape) != 2 or type_of("choices", like.dtype) not in ("s32", "s64"):
        raise ValueError(f"choices is {like.dtype} of the shape {shape}, but must be a matrix of int32 or int64")
    if experts < 1:
        raise ValueError(f"experts is {experts}, but must be positive")
    rows = (shape[0] * shape[1],)
    results = [Result(one, "s32") for one in ((experts,), rows, shape, rows)]
    return Routes(*framework.produce(like, results, _fill_routes, (choices,)))


def _fill_combined(viewer: Viewer, outputs: Sequence[Any], rows: Any, indices: Any, weights: Any) -> None:
    inputs = viewer.view("rows", rows), viewer.view("indices", indices)
    factors = None if weights is None else viewer.view("weights", weights)
    _gemmsmith.combining(*inputs, factors, viewer.view("out", outputs[0], True)).run()


def combine(rows: Array, indices: Array, weights: Array | None = None) -> Array:
    """Row t of the result is the sum over j of weights[t, j] * rows[indices[t, j]], added in the order of j.

    An index that names no row adds nothing. Absent weights are 1, so a single column of indices gathers rows.
    """
    framework, like = framework_of("rows", rows)
    shapes = tuple(like.shape), tuple(framework_of("indices", indices)[1].shape)
    if any(len(shape) != 2 for shape in shapes):
        raise ValueError(f"rows and indices have the shapes {shapes[0]} and {shapes[1]}, but must be matrices")
    result = Result((shapes[1][0], shapes[0][1]), type_of("rows", like.dtype))
    out: Array = framework.produce(like, [result], _fill_combined, (rows, indices, weights))[0]
    return out
