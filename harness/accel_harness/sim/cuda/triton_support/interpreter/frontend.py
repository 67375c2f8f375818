"""What each construct of a kernel means, as in Triton's `compiler/code_generator.py`.

That visits both sides of a branch, and a loop's body once, to emit IR. This takes the path that the programs
take. It checks nothing, since the compiler has accepted the kernel.
"""

import builtins
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from types import MethodType
from typing import Any

import numpy as np

from accel_harness.sim.cuda.triton_support.interpreter import reductions
from accel_harness.sim.cuda.triton_support.interpreter.builder import Builder
from accel_harness.sim.cuda.triton_support.interpreter.rewriting import rewrite
from accel_harness.sim.cuda.triton_support.interpreter.values import Diverged, Value, common_value
from accel_harness.sim.cuda.triton_support.triton_modules import jit, language, semantic

__tracebackhide__ = True

constexpr = language.constexpr
tensor = language.tensor
unwrap = language._unwrap_if_constexpr

_CODE_GENERATOR = import_module("triton.compiler.code_generator").CodeGenerator
_RETURNS_CONSTANTS = hasattr(_CODE_GENERATOR, "handle_returns")  # Triton 3.6 makes tensors of them
_REDEFINED = (min, max, print)  # a kernel has its own
_NATIVE_REDUCTIONS = {"_sum_combine": np.add, "_elementwise_max": np.fmax, "_elementwise_min": np.fmin}


class Frontend:
    """Runs `@triton.jit` functions for one batch of programs. Rewritten functions call its methods."""

    constexpr = constexpr
    tuple = language.tuple
    slice = language.slice
    unwrap = staticmethod(unwrap)

    def __init__(self, builder: Builder) -> None:
        self.semantic = _Semantic(builder, self)
        self._builder = builder
        self._result_dtypes: list[Any] = []  # of the function of scalars that was called last

    def call_JitFunction(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:  # noqa: N802
        """Call a `@triton.jit` function. Triton's builtins know this method by its name."""
        bound = function.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        result = as_python(function)(self, *map(normalize, bound.arguments.values()))
        if _RETURNS_CONSTANTS:
            return normalize(result)
        return self.assigned(result, None)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Any call."""
        function = unwrap(function)
        is_bound = isinstance(function, MethodType | jit.BoundConstexprFunction)
        if is_bound and isinstance(function.__self__, language.base_value):
            args = (function.__self__, *args)
            function = function.__func__
        if isinstance(function, jit.JITFunction):
            return self.call_JitFunction(function, args, kwargs)
        if function is language.map_elementwise:
            return self._map_elementwise(*args, **kwargs)
        if _is_pythons(function) and function not in _REDEFINED:
            return normalize(function(*map(unwrap, args), **kwargs))
        function, parameters = _resolve(function)
        if "_semantic" in parameters:
            kwargs["_semantic"] = self.semantic
        if "_generator" in parameters:
            kwargs["_generator"] = self
        return normalize(function(*args, **kwargs))

    def attribute(self, owner: Any, name: str) -> Any:
        """`owner.name`."""
        if name == "T" and isinstance(owner, tensor):
            return self.semantic.permute(owner, (1, 0))
        if isinstance(owner, constexpr) and name not in ("value", "type"):
            owner = owner.value
        member = getattr(owner, name)
        if isinstance(member, jit.JITFunction) and isinstance(owner, language.base_value):
            return MethodType(member, owner)
        return member

    def subscript(self, owner: Any, index: Any) -> Any:
        """`owner[index]`."""
        if isinstance(owner, language.base_value) and not isinstance(owner, constexpr):
            return self.call(self.attribute(owner, "__getitem__"), index)
        return normalize(owner[index])

    def unary(self, method: str, operand: Any) -> Any:
        """`-operand` and the like."""
        if isinstance(operand, constexpr | language.tuple) or not isinstance(operand, language.base_value):
            if method == "__not__":
                return constexpr(not operand)
            return getattr(constexpr(operand), method)()
        return self.call(self.attribute(operand, method))

    def binary(self, method: str, reflected: str, left: Any, right: Any) -> Any:
        """`left + right` and the like. An aggregate's method comes first, and then a tensor's."""
        if hasattr(type(left), "__triton_aggregate__") and hasattr(left, method):
            return self.call(self.attribute(left, method), right)
        if hasattr(type(right), "__triton_aggregate__"):
            return self.call(self.attribute(right, reflected), left)
        if isinstance(left, tensor):
            return getattr(left, method)(right, _semantic=self.semantic)
        if isinstance(right, tensor):
            return getattr(right, reflected)(left, _semantic=self.semantic)
        left, right = normalize(left), normalize(right)
        if isinstance(left, constexpr) and isinstance(right, language.tuple) and method == "__mul__":
            left, right = right, left
        return normalize(getattr(left, method)(right))

    def decides(self, method: str, value: Any) -> bool:
        """Whether this operand is the result of an `and` or an `or`, whatever follows it."""
        return not isinstance(value, tensor) and bool(value) == (method == "logical_or")

    def logical(self, method: str, left: Any, right: Any) -> Any:
        """`left and right` or `left or right`, where `left` does not decide."""
        if not isinstance(left, tensor) or self.decides(method, right):
            return right
        if not isinstance(right, tensor):
            return left
        return getattr(left, method)(right, _semantic=self.semantic)

    def truth(self, condition: Any) -> bool:
        """Which way a branch goes. Raises `Diverged` unless all programs go the same way."""
        if isinstance(condition, tensor):
            return bool(common_value(condition.handle.data != 0))
        return bool(unwrap(condition))

    def chosen(self, condition: Any, value: Any) -> Any:
        """The result of a conditional expression."""
        if isinstance(condition, tensor):
            return self.semantic.to_tensor(value)
        return value

    def loops_again(self, condition: Any) -> bool:
        """The test of a `while`. It may wait for an earlier program, so programs go on alone and in order."""
        if len(self._builder.programs) > 1:
            raise Diverged(self._builder.programs)
        if isinstance(condition, language.condition):
            condition = condition.condition
        return self.truth(condition)

    def iterate(self, kind: Any, /, *args: Any, **kwargs: Any) -> Iterable[Any]:
        """The values of a `for` over `range`, `tl.range` or `tl.static_range`."""
        if kind is language.static_range:
            bounds = kind(*args, **kwargs)
            return map(constexpr, range(bounds.start.value, bounds.end.value, bounds.step.value))
        bounds = language.range(*args, **kwargs)
        if isinstance(bounds.step, tensor) and common_value(bounds.step.handle.data < 0):
            return ()  # only a constant step counts down
        return self._count(*map(self.semantic.to_tensor, (bounds.start, bounds.end, bounds.step)))

    def _count(self, start: Any, end: Any, step: Any) -> Iterator[Any]:
        """Programs may have different bounds, and stay together if they have as many steps."""
        promote = self.semantic.integer_promote_impl
        dtype = promote(promote(start.dtype, end.dtype), step.dtype)
        scalar = dtype.to_ir(self._builder)
        first, last, stride = (
            self.semantic.cast(bound, language.int64).handle.data.reshape(-1) for bound in (start, end, step)
        )
        for index in range(common_value(np.maximum(-((first - last) // stride), 0))):
            yield tensor(Value(scalar.round(first + index * stride), scalar), dtype)

    def check(self, condition: Any, message: Any) -> None:
        """An `assert`, which holds only in Triton's debug mode."""
        language.device_assert(condition, message, _semantic=self.semantic)

    def assigned(self, value: Any, annotation: Any) -> Any:
        """What a variable gets: a number becomes a tensor. For several targets, `annotation` is a list."""
        if isinstance(value, tensor):
            return value
        if annotation is constexpr:
            return normalize(value)
        if isinstance(annotation, list):
            return list(map(self.assigned, value, annotation))
        if isinstance(value, language.tuple):
            return _map_tuple(partial(self.assigned, annotation=None), value)
        value = unwrap(value)
        if isinstance(value, int | float):
            return self.semantic.to_tensor(value)
        return value

    def on_scalars(self, function: Any, dtypes: Sequence[Any]) -> reductions.ScalarFunction:
        """A `@triton.jit` function of scalars with these types, as a function of our values."""

        def call(values: Sequence[Value]) -> list[Value]:
            result = self.call_JitFunction(function, list(map(tensor, values, dtypes)), {})
            results = result if isinstance(result, language.tuple) else [result]
            self._result_dtypes = []
            handles = []
            for each in map(self.semantic.to_tensor, results):
                self._result_dtypes.append(each.dtype)
                handles.append(each.handle)
            return handles

        return call

    def _map_elementwise(self, function: Any, *args: Any, pack: Any = 1) -> Any:
        if unwrap(pack) != 1:
            raise NotImplementedError("map_elementwise with pack")
        inputs = self.semantic.broadcast_tensors(*args)
        call = self.on_scalars(unwrap(function), [each.dtype for each in inputs])
        values = reductions.apply(call, [each.handle for each in inputs])
        results = self.semantic.tensors(values, self._result_dtypes)
        return results[0] if len(results) == 1 else language.tuple(results)


class _Semantic(semantic.TritonSemantic):  # type: ignore[misc]
    """Triton's rules for its operations, but for those that need IR: hints, and regions."""

    def __init__(self, builder: Builder, frontend: Frontend) -> None:
        super().__init__(builder)
        self._frontend = frontend

    def multiple_of(self, value: Any, hints: object) -> Any:
        return value

    max_contiguous = max_constancy = multiple_of

    def reduction(self, inputs: Sequence[Any], axis: int | None, make_region: Any) -> tuple[Any, ...]:
        if axis is None:
            inputs = [self.reshape(each, [each.numel.value], can_reorder=True) for each in inputs]
            axis = 0
        function = _combining_function(make_region)
        dtypes = [each.dtype for each in inputs]
        handles = [each.handle for each in inputs]
        is_standard = function.__module__ == "triton.language.standard" and not dtypes[0].is_int_unsigned()
        if is_standard and function.__name__ in _NATIVE_REDUCTIONS:
            values = [reductions.reduce_natively(_NATIVE_REDUCTIONS[function.__name__], handles[0], axis)]
        else:
            values = reductions.reduce(self._frontend.on_scalars(function, dtypes * 2), handles, axis)
        return self.tensors(values, dtypes)

    def associative_scan(self, inputs: Sequence[Any], axis: int, make_region: Any, reverse: bool) -> Any:
        dtypes = [each.dtype for each in inputs]
        combine = self._frontend.on_scalars(_combining_function(make_region), dtypes * 2)
        return self.tensors(reductions.scan(combine, [each.handle for each in inputs], axis, reverse), dtypes)

    def tensors(self, values: Sequence[Value], dtypes: Sequence[Any]) -> tuple[Any, ...]:
        """Our values as Triton's."""
        pairs = zip(values, dtypes, strict=True)
        return tuple(self.wrap_tensor(value, dtype, list(value.shape)) for value, dtype in pairs)


def _combining_function(make_region: Any) -> Any:
    """`tl.reduce` and `tl.associative_scan` pass their `combine_fn` on only inside this closure."""
    cell = make_region.__closure__[make_region.__code__.co_freevars.index("combine_fn")]
    return unwrap(cell.cell_contents)


def as_python(function: Any) -> Callable[..., Any]:
    """The rewritten function, which is kept on the original for as long as its source is the same."""
    source, rewritten = vars(function).get("_simcuda_rewritten", (None, None))
    if source is not function.src:
        rewritten = rewrite(function)
        function._simcuda_rewritten = (function.src, rewritten)
    return rewritten  # type: ignore[no-any-return]


def normalize(value: Any) -> Any:
    """A Python value as one of Triton's."""
    if isinstance(value, builtins.tuple | language.tuple):
        return _map_tuple(normalize, value)
    if isinstance(value, language.base_value):
        return value
    return constexpr(value)


def _map_tuple(function: Callable[[Any], Any], values: Any) -> Any:
    items = [normalize(function(item)) for item in values]
    fields = values.type.fields if isinstance(values, language.tuple) else getattr(values, "_fields", None)
    return language.tuple(items, language.tuple_type([item.type for item in items], fields))


def _is_pythons(function: Any) -> bool:
    """Whether it is a function such as `len`, or a method of a constant, which takes plain values."""
    return inspect.isbuiltin(function) or inspect.ismethod(function) or function in (int, float)


@cache
def _resolve(function: Any) -> tuple[Any, frozenset[str]]:
    """What a kernel means by a function that is not `@triton.jit`, and the names of its parameters."""
    if function in _REDEFINED:
        function = _CODE_GENERATOR.builtin_namespace[function.__name__]
    if getattr(function, "__module__", None) == "triton.language.extra.libdevice":
        function = getattr(import_module("triton.language.extra.cuda.libdevice"), function.__name__)
    if isinstance(function, jit.ConstexprFunction):
        return function, frozenset(["_semantic"])
    return function, frozenset(inspect.signature(function).parameters)
