"""Element-wise expressions."""

import numbers
import re
from typing import Any

import numpy as np

from . import _core
from ._call import Call, refuse_gradients
from ._context import HOST, context_on, name_of
from ._libraries import Array, as_array, is_supported, library_of, shared_half, supported
from ._sparse import Sparse, as_sparse, from_handle, is_sparse

_UPDATE = re.compile(r"\s*(\w+)\s*[-+*/%]")


def _as_number(x: object) -> int | float | None:
    if isinstance(x, (numbers.Integral, np.bool_)):
        return int(x)
    return float(x) if isinstance(x, numbers.Real) else None


def _check_names(names: list[str], operands: dict[str, Any]) -> None:
    """A misspelt target would otherwise quietly give a new result in place of an update."""
    for name in operands:
        if name not in names:
            raise ValueError(f"{name} is given, but the expression has no such name")


def _refuse_truncation(text: str, scalars: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Refuse `integers += reals`, as NumPy does. A run on no elements tells the result's type."""
    update = _UPDATE.match(text)
    if not update or update[1] not in arrays:
        return
    name, dtype = update[1], arrays[update[1]].dtype
    if not is_supported(dtype) or supported(dtype).kind == "f":
        return
    with Call(device="cpu") as call:
        empty = {k: call.tensor(np.zeros(0, supported(x.dtype))) for k, x in arrays.items()}
        result = call.context.expression(text).evaluate(scalars | empty)
        if isinstance(result, _core.Tensor) and result.to_numpy().dtype.kind == "f":
            raise TypeError(
                f"{name} is of {dtype}, and would lose the result's fractions; make it float, or "
                f"write '{name} = ...' to truncate"
            )


def _sparse_operands(operands: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Sparse]:
    """Bring the sparse operands into one context, on the GPU of the arrays if they have one."""
    given = {name: x for name, x in operands.items() if is_sparse(x)}
    context = next((x._context for x in given.values() if isinstance(x, Sparse)), None)
    for x in arrays.values() if given and not context else ():
        if (place := library_of(x).place_of(x)) != HOST:
            context = context_on(name_of(place))
    matrices = {}
    for name, x in given.items():
        matrices[name] = as_sparse(x, context)
        context = matrices[name]._context
    return matrices


def evaluate(expression: str, /, **operands: Any) -> Any:
    """Compute `NAME op EXPRESSION` element by element, in one pass over memory.

    op is one of `= += -= *= /= %= **=`. The expression has `+ - * / % **`, comparisons, `where`,
    `min`, `max`, `abs`, `sqrt`, `exp`, `log`, `sin`, `cos`, `tanh`, `floor`, `ceil`, `round` and
    `isnan`. `B'` is the transpose of B. Operands broadcast, and may overlap the target.

    Args:
        expression: The text. It is parsed and compiled once, and then remembered.
        **operands: An array, a sparse matrix or a number for each name.

    Returns:
        The target, which is changed in place and keeps its type. If no target is given, a new
        result in a type that holds it, which is a Sparse if sparse operands leave it sparse.
        Operands of one half type give that type, as in NumPy, and are computed in float32.

    Raises:
        TypeError: An update such as `+=` would bring reals into a target of integers.

    >>> a, b = np.ones((2, 2)), np.array([[1.0, 2], [3, 4]])
    >>> gpuspk.evaluate("A += s * B'", A=a, B=b, s=2)
    array([[3., 7.],
           [5., 9.]])
    >>> gpuspk.evaluate("C = where(B > 2, B, 0)", B=b)
    array([[0., 0.],
           [3., 4.]])
    """
    if not isinstance(expression, str):
        raise TypeError(f"the expression must be a str, not {type(expression).__name__}")
    if "\0" in expression:
        raise ValueError("the expression holds a null character")
    values: dict[str, Any] = {}
    arrays = {}
    for name, x in operands.items():
        if (number := _as_number(x)) is not None:
            values[name] = number if -(2**63) <= number < 2**63 else float(number)
        elif not is_sparse(x):
            arrays[name] = as_array(x)
    refuse_gradients(*arrays.values())
    matrices = _sparse_operands(operands, arrays)
    _refuse_truncation(expression, values, arrays | matrices)
    context = next((matrix._context for matrix in matrices.values()), None)
    with Call(arrays.values(), context) as call:
        parsed = call.context.expression(expression)
        target, *_ = names = parsed.names()
        _check_names(names, operands)
        if target in operands:
            _run_in_place(call, parsed, operands[target], values, arrays, matrices)
            return operands[target]
        values |= {name: call.tensor(x) for name, x in arrays.items()}
        if not matrices and shared_half(arrays.values()) is not None:
            rounded = parsed.create_target(values)
            parsed.run(values | {target: rounded})
            return call.result(rounded)
        values |= {name: matrix._plain() for name, matrix in matrices.items()}
        fresh = parsed.evaluate(values)
        if isinstance(fresh, _core.Sparse):
            return from_handle(call.context, fresh)
        return call.result(fresh)


def _run_in_place(
    call: Call,
    parsed: _core.Expression,
    given: object,
    values: dict[str, Any],
    arrays: dict[str, Array],
    matrices: dict[str, Sparse],
) -> None:
    target = parsed.names()[0]
    if target not in arrays or not hasattr(given, "__dlpack__"):
        raise TypeError(
            f"the target {target} must be a dense array to be changed in place, not "
            f"{type(given).__name__}; use another name to get a new result"
        )
    for name, number in values.items():
        if isinstance(number, int) and abs(number) > 2**53:  # a scalar would be rounded to f64
            values[name] = call.tensor(np.array(number, np.int64))
    for name, x in arrays.items():
        values[name] = call.target(x, name) if name == target else call.tensor(x)
    parsed.run(values | {name: matrix._dense(call) for name, matrix in matrices.items()})
