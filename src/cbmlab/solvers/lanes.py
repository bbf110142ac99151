"""Short vectors for kernels, where numba would not vectorise a loop or keep a tile in registers.

`load` gives a value of several lanes, which works lane by lane with + - * / & | >> == > and
`max`. A number on the right counts for every lane. LLVM turns that into whatever the processor
has. Nothing checks bounds, and the lanes must be adjacent in memory.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # its annotations don't drop the typing context's argument
_Build = Callable[[Any, Any, Any, bool], Any]  # from a builder, two vectors, and whether of floats


class _Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        one = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(one, kind.count))


def _pointer(context: Any, builder: Any, kinds: Any, values: Any, lanes: _Lanes) -> Any:
    """From an array and an index, the first two of `values`."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    is_tuple = isinstance(kinds[1], types.BaseTuple)
    places = cgutils.unpack_tuple(builder, values[1]) if is_tuple else [values[1]]
    typed = zip(places, kinds[1] if is_tuple else [kinds[1]], strict=True)
    index = [context.cast(builder, place, kind, types.intp) for place, kind in typed]
    first = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(first, context.get_value_type(lanes).as_pointer())


def _generate_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first = _pointer(context, builder, signature.args, values, signature.return_type)
    return builder.load(first, align=1)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """From `array[index]` on. `count` is a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = _Lanes(array.dtype, count.literal_value)
    return lanes(array, types.unliteral(index), count), _generate_load


@intrinsic
def load_line(_: Any, array: Any, index: Any) -> Any:
    """As many items as fill a cache line of 64 bytes."""
    return _Lanes(array.dtype, 512 // array.dtype.bitwidth)(array, index), _generate_load


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature.args, values, lanes), align=1)

    return (types.void(array, index, lanes), generate) if array.dtype == lanes.dtype else None


@intrinsic
def zeros_like(_: Any, lanes: Any) -> Any:
    def generate(context: Any, *_: Any) -> Any:
        return context.get_value_type(lanes)(None)

    return lanes(lanes), generate


@intrinsic
def convert(_: Any, lanes: Any, dtype: Any) -> Any:
    """From signed integers: to floats, or to their lower bits."""
    wanted = _Lanes(dtype.dtype, lanes.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        change = builder.sitofp if wanted.dtype in types.real_domain else builder.trunc
        return change(values[0], context.get_value_type(wanted))

    return wanted(lanes, dtype), generate


@intrinsic
def view(_: Any, lanes: Any, dtype: Any) -> Any:
    """The same bits, as another type of the same size."""
    wanted = _Lanes(dtype.dtype, lanes.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(wanted))

    return wanted(lanes, dtype), generate


@intrinsic
def where(_: Any, mask: Any, chosen: Any, others: Any) -> Any:
    """As numpy's. `chosen` may be a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _in_every_lane(context, builder, values[1], signature.args[1], others)
        return builder.select(values[0], first, values[2])

    return others(mask, chosen, others), generate


@intrinsic
def item(_: Any, lanes: Any, place: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return lanes.dtype(lanes, types.intp), generate


@intrinsic
def take(_: Any, lanes: Any, places: Any) -> Any:
    """`lanes[places]`, where both have as many lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        taken = values[0]
        for lane in map(ir.IntType(32), range(lanes.count)):
            one = builder.extract_element(values[0], builder.extract_element(values[1], lane))
            taken = builder.insert_element(taken, one, lane)
        return taken

    return lanes(lanes, places), generate


@intrinsic
def as_bits(_: Any, mask: Any) -> Any:
    """Of a comparison of up to 64 lanes, the first lane lowest."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.uint64(mask), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Its place, in bits that are not all 0."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return bits(bits), generate


def _in_every_lane(context: Any, builder: Any, number: Any, kind: Any, lanes: _Lanes) -> Any:
    if kind == lanes:
        return number
    place = ir.IntType(32)
    empty = context.get_value_type(lanes)(ir.Undefined)
    number = context.cast(builder, number, kind, lanes.dtype)
    first = builder.insert_element(empty, number, place(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(place, lanes.count)(None))


def _define(function: Callable[..., Any], build: _Build, is_comparison: bool = False) -> None:
    @type_callable(function)
    def typing(_: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            if isinstance(left, _Lanes) and (right == left or isinstance(right, types.Number)):
                return _Lanes(types.boolean, left.count) if is_comparison else left
            return None

        return result

    @lower_builtin(function, _Lanes, _Lanes)
    @lower_builtin(function, _Lanes, types.Number)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, other = signature.args
        right = _in_every_lane(context, builder, values[1], other, lanes)
        return build(builder, values[0], right, lanes.dtype in types.real_domain)


def _instruction(name: str) -> _Build:
    def build(builder: Any, left: Any, right: Any, is_float: bool) -> Any:
        if is_float:
            return getattr(builder, f"f{name}")(left, right, flags=("contract",))
        return getattr(builder, name)(left, right)

    return build


def _comparison(sign: str) -> _Build:
    def build(builder: Any, left: Any, right: Any, is_float: bool) -> Any:
        return (builder.fcmp_ordered if is_float else builder.icmp_signed)(sign, left, right)

    return build


def _larger(builder: Any, left: Any, right: Any, is_float: bool) -> Any:
    return builder.select(_comparison(">")(builder, left, right, is_float), left, right)


_define(operator.add, _instruction("add"))
_define(operator.iadd, _instruction("add"))
_define(operator.sub, _instruction("sub"))
_define(operator.isub, _instruction("sub"))
_define(operator.mul, _instruction("mul"))
_define(operator.truediv, _instruction("div"))  # of floats
_define(operator.and_, _instruction("and_"))
_define(operator.or_, _instruction("or_"))
_define(operator.rshift, _instruction("lshr"))  # fills with zeros
_define(operator.eq, _comparison("=="), is_comparison=True)
_define(operator.gt, _comparison(">"), is_comparison=True)
_define(max, _larger)
