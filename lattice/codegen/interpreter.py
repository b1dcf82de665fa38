"""Runs a user's site body on symbolic numbers. None of its text reaches a compiler, and every index is checked."""

import ast
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.codegen.algebra import FUNCTIONS, Algebra, Number
from lattice.errors import InvalidValueError

_ARITHMETIC = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
_ON_INTEGERS = {ast.Mod: "mod", ast.FloorDiv: "floor_divide", ast.BitAnd: "and", ast.BitOr: "or"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_INDEX_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv,
}
_METHODS = ("conj", "real", "imag", "abs")


class Statement(NamedTuple):
    line: int
    tree: ast.stmt


class _Mistake(Exception):
    pass


def body_error(body: str, line: int, message: str) -> InvalidValueError:
    quoted = "".join(body.splitlines()[line - 1 : line]).strip()
    return InvalidValueError(f"line {line} of the kernel's body: {message}\n    {quoted}")


class Interpreter:
    def __init__(self, algebra: Algebra, body: str, operands: dict[str, NDArray[Any]], out: tuple[int, ...]) -> None:
        self._algebra, self._body = algebra, body
        self._arrays = {**operands, "out": np.full(out, Number("i"), object)}
        self._locals: dict[tuple[str, tuple[int, ...]], Number] = {("pi", ()): algebra.literal(math.pi)}
        # What += has yet to add to each variable. Gathered into one sum, the products can be shared among threads.
        self._pending: dict[tuple[str, tuple[int, ...]], list[tuple[Number, Number]]] = {}

    def run(self, statements: Iterable[Statement]) -> NDArray[Any]:
        wrote = False
        for line, tree in statements:
            self._algebra.graph.begin_batch()
            try:
                wrote |= self._execute(tree) == "out"
            except _Mistake as mistake:
                raise body_error(self._body, line, str(mistake)) from None
            except RecursionError:
                raise body_error(self._body, line, "the statement is too long: add its terms up with +=") from None
        if not wrote:
            raise InvalidValueError("the kernel's body never assigns to `out`")
        for name, index in list(self._pending):
            self._read(name, index)
        return self._arrays["out"]

    def _execute(self, tree: ast.stmt) -> str:
        if not (isinstance(tree, ast.AugAssign) or (isinstance(tree, ast.Assign) and len(tree.targets) == 1)):
            raise _Mistake("a statement is `name = value` or `name += value`, and loops and ifs are Jinja2's")
        name, index = key = self._variable(tree.target if isinstance(tree, ast.AugAssign) else tree.targets[0])
        if name in self._arrays and name != "out":
            raise _Mistake(f"{name} is an operand, which cannot be assigned to")
        if isinstance(tree, ast.Assign):
            self._write(name, index, self._value(tree.value))
        elif isinstance(tree.op, ast.Add | ast.Sub):
            first, second = self._factors(tree.value)
            self._stored(name, index)
            term = self._algebra.negative(first) if isinstance(tree.op, ast.Sub) else first, second
            self._pending.setdefault(key, []).append(term)
        else:
            self._write(name, index, self._value(ast.BinOp(tree.target, tree.op, tree.value)))
        return name

    def _factors(self, node: ast.expr) -> tuple[Number, Number]:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            return self._value(node.left), self._value(node.right)
        return self._value(node), self._algebra.literal(1)

    def _value(self, node: ast.expr) -> Number:
        algebra = self._algebra
        match node:
            case ast.Constant(int() | float() | complex() as value):
                if isinstance(value, int) and value >= 2**63:
                    raise _Mistake(f"{value} does not fit int64: write it as a float")
                return algebra.literal(value + 0)
            case ast.Name() | ast.Subscript():
                return self._read(*self._variable(node))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return algebra.negative(self._value(operand)) if isinstance(sign, ast.USub) else self._value(operand)
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(2))):
                return algebra.square(self._value(base))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                first = self._value(left)
                if isinstance(op, ast.Pow) and not isinstance(right, ast.Constant):
                    first = algebra.widened(first, "f")
                result: Number = getattr(algebra, _ARITHMETIC[type(op)])(first, self._value(right))
                return result
            case ast.BinOp(left, op, right) if type(op) in _ON_INTEGERS:
                first, second = self._value(left), self._value(right)
                if not first.kind == second.kind == "i":
                    raise _Mistake(f"{ast.unparse(node)[:80]} needs integers. A comment starts with #")
                return algebra.on_integers(_ON_INTEGERS[type(op)], first, second)
            case ast.Compare(left, ops, rights) if all(type(op) in _COMPARISONS for op in ops):
                pairs = zip(ops, itertools.pairwise(map(self._ordered, [left, *rights])), strict=True)
                return self._joined("and", (algebra.compare(_COMPARISONS[type(op)], *pair) for op, pair in pairs))
            case ast.BoolOp(join, values):
                tests = (algebra.compare("!=", self._value(value), Number("i")) for value in values)
                return self._joined("and" if isinstance(join, ast.And) else "or", tests)
            case ast.IfExp(test, chosen, other):
                return algebra.where(self._value(test), self._value(chosen), self._value(other))
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                return algebra.function(name, self._value(argument))
            case (
                ast.Call(ast.Name(name), [argument], [])
                | ast.Call(ast.Attribute(argument, "conj" as name), [], [])
                | ast.Attribute(argument, "real" | "imag" as name)
            ) if name in _METHODS:
                part: Number = getattr(algebra, name)(self._value(argument))
                return part
        raise _Mistake(
            f"{ast.unparse(node)[:80]} is not supported. A body has + - * / ** // %, comparisons, and, or, "
            f"`a if test else b`, and the functions {', '.join(_METHODS + FUNCTIONS)} of one argument"
        )

    def _joined(self, op: str, tests: Iterable[Number]) -> Number:
        return functools.reduce(functools.partial(self._algebra.on_integers, op), tests)

    def _ordered(self, node: ast.expr) -> Number:
        if (number := self._value(node)).kind == "c":
            raise _Mistake(f"{ast.unparse(node)} is complex, and cannot be compared: take real() or abs() of it")
        return number

    def _variable(self, node: ast.expr) -> tuple[str, tuple[int, ...]]:
        index: tuple[int, ...] = ()
        while isinstance(node, ast.Subscript):
            items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            node, index = node.value, (*map(self._index, items), *index)
        if not isinstance(node, ast.Name):
            raise _Mistake(f"{ast.unparse(node)[:80]} is not a variable")
        if node.id in self._arrays:
            shape = self._arrays[node.id].shape
            if len(index) != len(shape) or not all(0 <= i < extent for i, extent in zip(index, shape, strict=True)):
                raise _Mistake(f"{node.id} has shape {shape}, and {list(index)} is not one of its components")
        return node.id, index

    def _index(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(int(value)):
                return value
            case ast.UnaryOp(ast.USub(), operand):
                return -self._index(operand)
            case ast.BinOp(left, op, right) if type(op) in _INDEX_ARITHMETIC:
                if not (second := self._index(right)) and isinstance(op, ast.Mod | ast.FloorDiv):
                    raise _Mistake("an index is divided by zero")
                return _INDEX_ARITHMETIC[type(op)](self._index(left), second)
        raise _Mistake(
            f"the index {ast.unparse(node)} is not a whole number: put a loop's variable or a parameter in {{{{ }}}}"
        )

    def _stored(self, name: str, index: tuple[int, ...]) -> Number:
        number: Number | None = self._arrays[name][index] if name in self._arrays else self._locals.get((name, index))
        if number is None:
            operands = ", ".join(known for known in self._arrays if known != "out")
            raise _Mistake(f"{name}{list(index) or ''} has no value. The operands are {operands}")
        return number

    def _read(self, name: str, index: tuple[int, ...]) -> Number:
        if terms := self._pending.get((name, index)):
            self._write(
                name,
                index,
                self._algebra.sum_of_products([(self._stored(name, index), self._algebra.literal(1)), *terms]),
            )
        return self._stored(name, index)

    def _write(self, name: str, index: tuple[int, ...], value: Number) -> None:
        self._pending.pop((name, index), None)
        if name == "out":
            self._arrays[name][index] = value
        else:
            self._locals[name, index] = value
