"""A Numba type for one value in each of `LANES` lanes, held in the processor's vector registers.

Numba compiles short plain loops to scalar code, so the kernels use LLVM's portable vector type.
LLVM lowers it to whatever the processor has. Offsets into arrays are in bytes.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from causal_pp.inference.likelihood.simd.lanes import LANES

_LN2 = math.log(2)
_ROOT2 = math.sqrt(2)


class Vector(types.Type):
    """`LANES` floats of one precision."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


def _llvm_type(vector: Vector) -> ir.VectorType:
    return ir.VectorType(ir.FloatType() if vector.dtype.bitwidth == 32 else ir.DoubleType(), LANES)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, _llvm_type(vector))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, *offsets: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    address = builder.bitcast(data, ir.IntType(8).as_pointer())
    # One step for each offset, so that LLVM can hoist the first out of a loop over the second.
    for offset in offsets:
        address = builder.gep(address, [offset], inbounds=True)
    return builder.bitcast(address, _llvm_type(Vector(array_type.dtype)).as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        if given == vector:
            return value
        convert = builder.fpext if given.dtype.bitwidth == 32 else builder.fptrunc
        return convert(value, _llvm_type(vector))
    scalar = context.cast(builder, value, given, vector.dtype)
    empty = ir.Constant(_llvm_type(vector), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), LANES)(None))


def _lanewise(emit: Callable[..., Any], *given: Any) -> Any:
    """The signature and code of an operation whose operands take the first vector's type."""
    vector = next(kind for kind in given if isinstance(kind, Vector))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    return vector(*given), generate


def _call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        symbol = f"llvm.{name}.v{LANES}f{32 if kind.element == ir.FloatType() else 64}"
        signature = ir.FunctionType(kind, [kind] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), values)

    return emit


@intrinsic
def load(_: Any, array: Any, start: Any, offset: Any) -> Any:
    """The vector `start + offset` bytes into an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *values), align=4)

    return Vector(array.dtype)(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, offset: Any, value: Any) -> Any:
    """Write a vector `start + offset` bytes into an array, in the array's precision."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        converted = _as_vector(context, builder, values[3], value, Vector(array.dtype))
        builder.store(converted, _pointer(context, builder, array, *values[:3]), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, value), generate


@intrinsic
def like(_: Any, array: Any, value: Any) -> Any:
    """A number or a vector, as a vector of an array's precision."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[1], value, signature.return_type)

    return Vector(array.dtype)(array, value), generate


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""
    return _lanewise(_call("fmuladd"), a, b, c)


@intrinsic
def square_root(_: Any, a: Any) -> Any:
    """The square root of each lane."""
    return _lanewise(_call("sqrt"), a)


def _select_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, and `otherwise` in the rest."""
    return _lanewise(_select_greater, a, b, then, otherwise)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger of a and b in each lane, and b where a is not a number."""
    return _lanewise(lambda builder, a, b: _select_greater(builder, a, b, a, b), a, b)


def _biased_exponent(builder: Any, value: Any) -> tuple[Any, Any, Any]:
    """The exponent field of each lane, with the format's bias and the field's position."""
    single = value.type.element == ir.FloatType()
    integers = ir.VectorType(ir.IntType(32 if single else 64), LANES)
    bias, shift = (integers([n] * LANES) for n in ((127, 23) if single else (1023, 52)))
    return builder.lshr(builder.bitcast(value, integers), shift), bias, shift


@intrinsic
def exponent(_: Any, a: Any) -> Any:
    """floor(log2(a)), for positive a."""

    def emit(builder: Any, value: Any) -> Any:
        field, bias, _ = _biased_exponent(builder, value)
        return builder.sitofp(builder.sub(field, bias), value.type)

    return _lanewise(emit, a)


@intrinsic
def inverse_power(_: Any, a: Any) -> Any:
    """2 ** -exponent(a): the exact factor that brings a into [1, 2)."""

    def emit(builder: Any, value: Any) -> Any:
        field, bias, shift = _biased_exponent(builder, value)
        mirrored = builder.sub(builder.add(bias, bias), field)
        return builder.bitcast(builder.shl(mirrored, shift), value.type)

    return _lanewise(emit, a)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), a, b)

    def implementation(a: Any, b: Any) -> Any:
        return apply(a, b)

    @overload(operation, jit_options={"forceinline": True})
    def _for_vectors(a: Any, b: Any) -> Any:
        return implementation if isinstance(a, Vector) or isinstance(b, Vector) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
def logarithm(a: Any, itemsize: int) -> Any:
    """The natural logarithm of positive lanes, by the series of 2 atanh((m - 1) / (m + 1)).

    LLVM's own logarithm would call the scalar library once for each lane.
    """
    shifted = a * _ROOT2
    mantissa = a * inverse_power(shifted)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    terms = 4 if itemsize == 4 else 9
    series = square * (1.0 / (2 * terms + 1))
    for term in range(terms - 1, 0, -1):
        series = (series + 1.0 / (2 * term + 1)) * square
    return multiply_add(exponent(shifted), _LN2, multiply_add(series, ratio, ratio) * 2.0)
