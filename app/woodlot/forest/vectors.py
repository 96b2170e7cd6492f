"""Teach Numba about vector values. LLVM maps them onto whatever registers the CPU has."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

Emitter = Callable[..., Any]

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le, "==": operator.eq}


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: ir.Type, count: int) -> None:
        self.layout = ir.VectorType(element, count)
        super().__init__(str(self.layout))

    def shuffle(self, builder: Any, first: Any, second: Any, pick: Callable[[int], int]) -> Any:
        """A vector whose element i is element `pick(i)` of the two given ones, laid end to end."""
        picks = ir.VectorType(ir.IntType(32), self.layout.count)([pick(i) for i in range(self.layout.count)])
        return builder.shuffle_vector(first, second, picks)

    def spread(self, builder: Any, number: Any) -> Any:
        if number.type != self.layout.element:
            number = builder.trunc(number, self.layout.element)
        first = builder.insert_element(self.layout(None), number, ir.IntType(32)(0))
        return self.shuffle(builder, first, first, lambda _: 0)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.layout)


class Memory(NamedTuple):
    """An array argument, as an emitter gets it."""

    data: Any
    element: ir.Type

    def load(self, builder: Any, at: Any, count: int) -> Any:
        vector = ir.VectorType(self.element, count)
        return builder.load(builder.bitcast(builder.gep(self.data, [at]), vector.as_pointer()), align=1)

    def store(self, builder: Any, at: Any, vector: Any) -> None:
        builder.store(vector, builder.bitcast(builder.gep(self.data, [at]), vector.type.as_pointer()), align=1)


class Spread(NamedTuple):
    """In a form: a plain number that stands for a vector full of it."""

    number: type
    vector: VectorType


def define(function: Any, result: Any, forms: list[tuple[Any, ...]], emit: Emitter) -> None:
    """Let kernels call `function` with each form's argument types. `emit(builder, *arguments)` writes its code."""
    for form in forms:
        _define_form(function, result, form, emit)


def define_arithmetic(result: VectorType, forms: list[tuple[Any, ...]], **instructions: str) -> None:
    """Each keyword names a function of the `operator` module, and its value the LLVM instruction for it."""
    for name, instruction in instructions.items():
        define(getattr(operator, name), result, forms, getattr(ir.IRBuilder, instruction))


def define_comparison(symbol: str, mask: VectorType, forms: list[tuple[Any, ...]], compare: Emitter) -> None:
    define(_COMPARISONS[symbol], mask, forms, lambda builder, left, right: compare(builder, symbol, left, right))


def _define_form(function: Any, result: Any, form: tuple[Any, ...], emit: Emitter) -> None:
    patterns = [kind.number if isinstance(kind, Spread) else kind for kind in form]

    def result_type(*given: Any) -> Any:
        fits = (isinstance(a, b) if isinstance(b, type) else a == b for a, b in zip(given, patterns, strict=True))
        return result if all(fits) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = []
        for wanted, kind, value in zip(form, signature.args, arguments, strict=True):
            if isinstance(kind, types.Integer):
                value = context.cast(builder, value, kind, types.int64)
            if isinstance(wanted, Spread):
                value = wanted.vector.spread(builder, value)
            elif isinstance(kind, types.Array):
                value = Memory(
                    context.make_array(kind)(context, builder, value).data, context.get_data_type(kind.dtype)
                )
            values.append(value)
        emitted = emit(builder, *values)
        if isinstance(emitted, tuple):
            return context.make_tuple(builder, result, emitted)
        return context.get_dummy_value() if result == types.none else emitted

    # Numba reads the typer's parameter list, so it can't take *arguments.
    typers = [
        lambda a: result_type(a),
        lambda a, b: result_type(a, b),
        lambda a, b, c: result_type(a, b, c),
        lambda a, b, c, d: result_type(a, b, c, d),
    ]
    type_callable(function)(lambda _: typers[len(form) - 1])
    lower_builtin(function, *patterns)(lower)
