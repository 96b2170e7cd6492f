"""Eight floats that kernels treat as one value, so that eight features cost the instructions of one.

LLVM maps the vector onto whatever registers the CPU has. Arithmetic and comparisons work lane by lane and accept a
plain number on either side. Each function's Python body is its definition; kernels get the code that follows it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

N_LANES = 8
Lanes = NDArray[np.float64]
Mask = NDArray[np.bool_]


class _VectorType(types.Type):  # type: ignore[misc]
    pass


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, _LAYOUTS[kind])


_LANES, _MASK = _VectorType("Lanes"), _VectorType("Mask")
_FLOATS, _WORDS, _INTS, _BITS = (
    ir.VectorType(element, N_LANES) for element in (ir.DoubleType(), ir.IntType(64), ir.IntType(32), ir.IntType(1))
)
_LAYOUTS = {_LANES: _FLOATS, _MASK: _BITS}
register_model(_VectorType)(_VectorModel)


def _define(function: Any, result: Any, forms: list[tuple[Any, ...]], emit: Callable[..., Any]) -> None:
    """Teach Numba `function` for each tuple of argument types. `emit(builder, *arguments)` writes its code.

    Before that, a float is spread over the lanes, and an array becomes a pointer to its first row.
    """

    def result_type(*given: Any) -> Any:
        matches = (
            len(form) == len(given)
            and all(isinstance(a, b) if isinstance(b, type) else a == b for a, b in zip(given, form, strict=True))
            for form in forms
        )
        return result if any(matches) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = []
        for kind, value in zip(signature.args, arguments, strict=True):
            if isinstance(kind, types.Float):
                first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
                value = builder.shuffle_vector(first, first, _INTS(None))
            elif isinstance(kind, types.Array):
                data = context.make_array(kind)(context, builder, value).data
                value = (data, ir.VectorType(context.get_data_type(kind.dtype), N_LANES))
            values.append(value)
        emitted = emit(builder, *values)
        return context.get_dummy_value() if result == types.none else emitted

    typers = {1: lambda a: result_type(a), 2: lambda a, b: result_type(a, b), 3: lambda a, b, c: result_type(a, b, c)}
    type_callable(function)(lambda _: typers[len(forms[0])])
    for form in forms:
        lower_builtin(function, *(type(kind) if kind in _LAYOUTS else kind for kind in form))(lower)


def load(array: NDArray[Any], row: int) -> Lanes:
    """A row of an (n, 8) array of floats or bytes."""
    return np.array(array[row], np.float64)


def store(array: NDArray[Any], row: int, lanes: Lanes) -> None:
    array[row] = lanes


def spread(value: float) -> Lanes:
    return np.full(N_LANES, value)


def where(mask: Mask, chosen: Lanes | float, otherwise: Lanes | float) -> Lanes:
    return np.where(mask, chosen, otherwise)


def ceil(lanes: Lanes) -> Lanes:
    return np.ceil(lanes)


def largest(lanes: Lanes) -> float:
    return float(lanes.max())


def power_below(lanes: Lanes) -> Lanes:
    """The largest power of two that is no greater, for positive normal numbers."""
    return np.ldexp(0.5, np.frexp(lanes)[1])


def exponent(lanes: Lanes) -> Lanes:
    """The logarithm of `power_below`."""
    return np.log2(power_below(lanes))


def _row(builder: Any, array: Any, row: Any) -> Any:
    data, vector = array
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row], source_etype=vector)


def _emit_load(builder: Any, array: Any, row: Any) -> Any:
    loaded = builder.load(_row(builder, array, row), align=1, typ=array[1])
    return loaded if array[1] == _FLOATS else builder.sitofp(builder.zext(loaded, _INTS), _FLOATS)


def _emit_store(builder: Any, array: Any, row: Any, lanes: Any) -> None:
    if array[1] != _FLOATS:
        lanes = builder.trunc(builder.fptosi(lanes, _INTS), array[1])
    builder.store(lanes, _row(builder, array, row), align=1)


def _emit_ceil(builder: Any, lanes: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.ceil.v{N_LANES}f64"), [lanes])


def _emit_largest(builder: Any, lanes: Any) -> Any:
    for distance in (4, 2, 1):
        other = builder.shuffle_vector(lanes, lanes, _INTS([lane ^ distance for lane in range(N_LANES)]))
        lanes = builder.select(builder.fcmp_ordered(">", lanes, other), lanes, other)
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _emit_power_below(builder: Any, lanes: Any) -> Any:
    return builder.bitcast(builder.and_(builder.bitcast(lanes, _WORDS), _WORDS([0x7FF << 52] * N_LANES)), _FLOATS)


def _emit_exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.trunc(builder.lshr(builder.bitcast(lanes, _WORDS), _WORDS([52] * N_LANES)), _INTS)
    return builder.sitofp(builder.sub(biased, _INTS([1023] * N_LANES)), _FLOATS)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


_PAIRS = [(_LANES, _LANES), (_LANES, types.Float), (types.Float, _LANES)]
_define(load, _LANES, [(types.Array, types.Integer)], _emit_load)
_define(store, types.none, [(types.Array, types.Integer, _LANES)], _emit_store)
_define(spread, _LANES, [(types.Float,)], lambda _, lanes: lanes)
_define(where, _LANES, [(_MASK, *pair) for pair in (*_PAIRS, (types.Float, types.Float))], ir.IRBuilder.select)
_define(ceil, _LANES, [(_LANES,)], _emit_ceil)
_define(largest, types.float64, [(_LANES,)], _emit_largest)
_define(power_below, _LANES, [(_LANES,)], _emit_power_below)
_define(exponent, _LANES, [(_LANES,)], _emit_exponent)
_define(operator.add, _LANES, _PAIRS, ir.IRBuilder.fadd)
_define(operator.sub, _LANES, _PAIRS, ir.IRBuilder.fsub)
_define(operator.mul, _LANES, _PAIRS, ir.IRBuilder.fmul)
_define(operator.truediv, _LANES, _PAIRS, ir.IRBuilder.fdiv)
_define(operator.lt, _MASK, _PAIRS, _comparison("<"))
_define(operator.le, _MASK, _PAIRS, _comparison("<="))
_define(operator.gt, _MASK, _PAIRS, _comparison(">"))
_define(operator.ge, _MASK, _PAIRS, _comparison(">="))
_define(operator.and_, _MASK, [(_MASK, _MASK)], ir.IRBuilder.and_)
