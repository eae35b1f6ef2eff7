"""A small builder of LLVM IR text, so that generated loop nests read like Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TypeAlias


class Value:
    """An SSA value. Operators do signed 64-bit arithmetic, and move pointers by bytes."""

    def __init__(self, function: Function, type_: str, name: str) -> None:
        self.function, self.type, self.name = function, type_, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def _binary(self, instruction: str, other: Operand, result: str | None = None) -> Value:
        name = self.function.integer(other).name
        return self.function.emit(result or self.type, f"{instruction} {self}, {name}")

    def __add__(self, other: Operand) -> Value:
        if self.type == "ptr":
            offset = self.function.integer(other)
            return self.function.emit("ptr", f"getelementptr i8, {self}, {offset}")
        return self._binary("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._binary("sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self._binary("mul", other)

    def __floordiv__(self, other: Operand) -> Value:
        """The quotient of two numbers that are not negative."""
        return self._binary("udiv", other)

    def __mod__(self, other: Operand) -> Value:
        return self._binary("urem", other)

    def __and__(self, other: Value) -> Value:
        return self._binary("and", other)

    def __or__(self, other: Value) -> Value:
        return self._binary("or", other)

    def __lt__(self, other: Operand) -> Value:
        return self._binary("icmp slt", other, "i1")

    def __gt__(self, other: Operand) -> Value:
        return self._binary("icmp sgt", other, "i1")

    def equals(self, other: Operand) -> Value:
        return self._binary("icmp eq", other, "i1")

    def differs(self, other: Operand) -> Value:
        return self._binary("icmp ne", other, "i1")

    def at_least(self, other: Operand) -> Value:
        return self.function.select(self > other, self, self.function.integer(other))

    def at_most(self, other: Operand) -> Value:
        return self.function.select(self < other, self, self.function.integer(other))

    def clamped(self, last: Value) -> Value:
        """From 0 to `last`, which is not negative. A negative number gives `last`, in one step."""
        return self.function.select(self._binary("icmp ult", last, "i1"), self, last)

    def __getitem__(self, index: Operand) -> Value:
        """The 64-bit integer at `index` of the table that this points to."""
        return self.function.load("i64", self + index * 8, 8)

    def __setitem__(self, index: Operand, value: Value) -> None:
        self.function.store(value, self + index * 8, 8)

    def atomic_load(self, index: int, ordering: str = "seq_cst") -> Value:
        address = self + index * 8
        return self.function.emit("i64", f"load atomic i64, {address} {ordering}, align 8")

    def atomic(self, operation: str, index: int, value: Operand) -> Value:
        """Change the integer at `index` by "add", "sub", "min" or "xchg", and give what it was."""
        operands = f"{self + index * 8}, {self.function.integer(value)}"
        return self.function.emit("i64", f"atomicrmw {operation} {operands} seq_cst")


Operand: TypeAlias = Value | int


class Variables:
    """A list of values that can be assigned to. LLVM keeps them in registers."""

    def __init__(self, function: Function, initial: Sequence[Value]) -> None:
        self._function = function
        self._cells = [(value.type, function.allocate(value.type)) for value in initial]
        self.set(initial)

    def get(self) -> list[Value]:
        return [self._function.load(type_, cell, 1) for type_, cell in self._cells]

    def set(self, values: Sequence[Value]) -> None:
        for value, (_, cell) in zip(values, self._cells, strict=True):
            self._function.store(value, cell, 1)


class Function:
    """A function without a result, built one instruction at a time."""

    def __init__(self, module: Module, name: str, types: Sequence[str], exported: bool) -> None:
        self.module, self.name, self.exported = module, name, exported
        self.arguments = [Value(self, type_, f"%arg{n}") for n, type_ in enumerate(types)]
        self._numbers = count()
        self._allocations: list[str] = []
        self._lines: list[str] = []

    def __str__(self) -> str:
        linkage = "" if self.exported else "internal "
        parameters = ", ".join(map(str, self.arguments))
        body = "\n".join([*self._allocations, *self._lines, "  ret void"])
        return f"define {linkage}void @{self.name}({parameters}) #0 {{\n{body}\n}}"

    def emit(self, type_: str, instruction: str) -> Value:
        value = Value(self, type_, f"%v{next(self._numbers)}")
        self._lines.append(f"  {value.name} = {instruction}")
        return value

    def integer(self, number: Operand) -> Value:
        return number if isinstance(number, Value) else Value(self, "i64", f"{number:d}")

    def allocate(self, type_: str) -> Value:
        cell = Value(self, "ptr", f"%cell{next(self._numbers)}")
        self._allocations.append(f"  {cell.name} = alloca {type_}")
        return cell

    def load(self, type_: str, address: Value, align: int) -> Value:
        return self.emit(type_, f"load {type_}, {address}, align {align}")

    def store(self, value: Value, address: Value, align: int) -> None:
        self._lines.append(f"  store {value}, {address}, align {align}")

    def select(self, condition: Value, first: Value, second: Value) -> Value:
        return self.emit(first.type, f"select {condition}, {first}, {second}")

    def call(self, callee: Function, *arguments: Operand) -> None:
        listed = ", ".join(str(self.integer(argument)) for argument in arguments)
        self._lines.append(f"  call void @{callee.name}({listed})")

    def call_at(self, address: Value, *arguments: Operand) -> None:
        """Call the function whose address is an integer."""
        callee = self.emit("ptr", f"inttoptr {address} to ptr")
        listed = ", ".join(str(self.integer(argument)) for argument in arguments)
        self._lines.append(f"  call void {callee.name}({listed})")

    def _declared(self, type_: str, name: str, arguments: Sequence[Value]) -> str:
        types = ", ".join(argument.type for argument in arguments)
        self.module.declarations[f"declare {type_} @{name}({types})"] = None
        return f"call {type_} @{name}({', '.join(map(str, arguments))})"

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """Call an LLVM intrinsic whose result has the type of its last argument."""
        return self.emit(arguments[-1].type, self._declared(arguments[-1].type, name, arguments))

    def hint(self, name: str, *arguments: Value) -> None:
        """Call an LLVM intrinsic that has no result."""
        self._lines.append(f"  {self._declared('void', name, arguments)}")

    def word(self, number: int) -> Value:
        return Value(self, "i32", str(number))

    def prefetch(self, address: Value) -> None:
        """Start to bring a line into the cache. No address is a fault."""
        self.hint("llvm.prefetch.p0", address, *map(self.word, (0, 3, 1)))

    def _label(self) -> str:
        return f"block{next(self._numbers)}"

    def _jump(self, target: str, then: str) -> None:
        self._lines += [f"  br label %{target}", f"{then}:"]

    @contextmanager
    def when(self, condition: Value, holds: bool = True) -> Iterator[None]:
        """`if condition == holds:`"""
        body, after = self._label(), self._label()
        first, second = (body, after) if holds else (after, body)
        self._lines += [f"  br {condition}, label %{first}, label %{second}", f"{body}:"]
        yield
        self._jump(after, after)

    def return_if(self, condition: Value) -> None:
        """`if condition: return`, where that is rare."""
        leave, after = self._label(), self._label()
        odds = '!prof !{!"branch_weights", i32 0, i32 1000000}'
        self._lines += [f"  br {condition}, label %{leave}, label %{after}, {odds}", f"{leave}:"]
        self._lines += ["  ret void", f"{after}:"]

    def cases(self, *conditions: Value) -> Iterator[int]:
        """`if`, an `elif` for each further condition, and `else`. Yields the number of each."""
        after = self._label()
        for number, condition in enumerate(conditions):
            body, following = self._label(), self._label()
            self._lines += [f"  br {condition}, label %{body}, label %{following}", f"{body}:"]
            yield number
            self._jump(after, following)
        yield len(conditions)
        self._jump(after, after)

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """`while condition():`"""
        head, body, after = self._label(), self._label(), self._label()
        self._jump(head, head)
        more = condition()
        self._lines += [f"  br {more}, label %{body}, label %{after}", f"{body}:"]
        yield
        self._jump(head, after)

    @contextmanager
    def until(self, position: Variables, stop: Operand) -> Iterator[Value]:
        """`while position < stop:`, where the body advances the position."""
        with self.repeat(lambda: position.get()[0] < stop):
            yield position.get()[0]

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """`for counter in range(start, stop, step):`"""
        position = Variables(self, [self.integer(start)])
        with self.until(position, stop) as counter:
            yield counter
            position.set([counter + step])


class Module:
    """Functions and constant tables that are compiled together."""

    def __init__(self, inline: bool = False) -> None:
        self._inlining = "inlinehint" if inline else "noinline"
        self.declarations: dict[str, None] = {}
        self._functions: list[Function] = []
        self._data: dict[bytes, str] = {}

    def function(self, name: str, types: Sequence[str], *, exported: bool = False) -> Function:
        self._functions.append(Function(self, name, types, exported))
        return self._functions[-1]

    def table(self, function: Function, numbers: Sequence[int]) -> Value:
        """A pointer to constant 64-bit integers."""
        name = f"@table{len(self.declarations)}"
        items = ", ".join(f"i64 {number}" for number in numbers)
        self.declarations[f"{name} = private constant [{len(numbers)} x i64] [{items}]"] = None
        return Value(function, "ptr", name)

    def data(self, function: Function, contents: bytes) -> Value:
        """A pointer to constant bytes. Equal ones are held once."""
        if contents not in self._data:
            self._data[contents] = name = f"@data{len(self._data)}"
            text = "\\" + contents.hex("\\")
            line = f'{name} = private constant [{len(contents)} x i8] c"{text}", align 8'
            self.declarations[line] = None
        return Value(function, "ptr", self._data[contents])

    def __str__(self) -> str:
        # Without the width, LLVM splits 512-bit vectors in two on most AVX-512 processors.
        attributes = (
            f'attributes #0 = {{ {self._inlining} nounwind "min-legal-vector-width"="512" }}'
        )
        return "\n\n".join([*self.declarations, *map(str, self._functions), attributes]) + "\n"
