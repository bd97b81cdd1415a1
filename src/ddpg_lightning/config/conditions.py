"""Parses a guard's condition into a tree. Nothing in its text is executed.

A tree is a number, an observation's name, or a tuple of an operator and its operands. Parsing
turns `>` round and moves `not` into the comparisons, so the operators are only those below.
"""

import ast
import functools
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

from ddpg_lightning.config.values import shown
from ddpg_lightning.errors import InputError

Tree = float | str | tuple[Any, ...]

LONGEST, LARGEST_NUMBER = 300, 1e30
ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}  # and "abs" and "square"
COMPARISONS, CONNECTIVES = ("<", "<=", "==", "!="), ("and", "or")
SIGNS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
GRAMMAR = "It may have names, numbers, + - * /, **2, abs(), < <= > >= == !=, and, or and not."


@functools.lru_cache(1024)
def parse_condition(text: str) -> Tree:
    if len(text) > LONGEST:
        raise InputError(f"policy.guard: {shown(text)} is past the limit of {LONGEST} characters")
    text = " ".join(text.split())
    try:
        if "#" in text:  # Python's parser would drop the rest
            raise ValueError("it has a #, and a condition takes no comment")
        with warnings.catch_warnings(action="ignore"):
            return condition(ast.parse(text, mode="eval").body, text, is_negated=False)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        problem = error.msg if isinstance(error, SyntaxError) else error
        raise InputError(
            f"policy.guard: the condition {shown(text)} cannot be read: {problem}. {GRAMMAR}"
        ) from None


def condition(node: ast.expr, text: str, is_negated: bool) -> Tree:
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            return condition(operand, text, not is_negated)
        case ast.BoolOp(connective, values):
            parts = [condition(each, text, is_negated) for each in values]
            is_all = isinstance(connective, ast.And)
        case ast.Compare(first, signs, rest) if all(type(each) in SIGNS for each in signs):
            sides = itertools.pairwise(number(each, text) for each in (first, *rest))
            parts, is_all = [], True
            for sign, pair in zip((SIGNS[type(each)] for each in signs), sides, strict=True):
                sign = NEGATED[sign] if is_negated else sign
                parts.append((sign.replace(">", "<"), *(pair[::-1] if ">" in sign else pair)))
        case _:
            raise ValueError(f"{shown(ast.get_source_segment(text, node))} is no comparison")
    word = "and" if is_all != is_negated else "or"
    return functools.reduce(lambda left, right: (word, left, right), parts)


def number(node: ast.expr, text: str) -> Tree:
    match node:
        case ast.Constant(int(value) | float(value)) if abs(value) <= LARGEST_NUMBER:
            return float(value)
        case ast.Name() | ast.Attribute() | ast.Subscript():  # as in room.celsius or clock[0]
            return str(ast.get_source_segment(text, node))
        case ast.UnaryOp(ast.UAdd(), operand):
            return number(operand, text)
        case ast.UnaryOp(ast.USub(), operand):
            inner = number(operand, text)
            return -inner if isinstance(inner, float) else ("-", 0.0, inner)
        case ast.BinOp(base, ast.Pow(), ast.Constant(2)):
            return "square", number(base, text)
        case ast.BinOp(left, sign, right) if type(sign) in ARITHMETIC:
            return ARITHMETIC[type(sign)], number(left, text), number(right, text)
        case ast.Call(ast.Name("abs"), [argument], []):
            return "abs", number(argument, text)
    raise ValueError(f"{shown(ast.get_source_segment(text, node))} is not allowed")


def leaves_of(tree: Tree) -> Iterator[float | str]:
    """Yields the numbers and names in a condition."""
    if isinstance(tree, tuple):
        for operand in tree[1:]:
            yield from leaves_of(operand)
    else:
        yield tree
