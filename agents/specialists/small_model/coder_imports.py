"""Adds the standard library's imports that a small model forgot."""

import ast
import builtins
import collections
import functools
import itertools
import math
import re
import symtable
import sys
import typing
from collections.abc import Iterator

_HOMES = {
    name: module.__name__
    for module in (typing, math, functools, itertools, collections)
    for name in getattr(module, "__all__", dir(module))
    if name not in ("e", "count", "log")  # more likely a slip than the library's
}


def with_imports(code: str) -> str:
    try:
        tree, table = ast.parse(code), symtable.symtable(code, "code", "exec")
    except (SyntaxError, ValueError, RecursionError):
        return code
    nodes = list(ast.walk(tree))
    if any(isinstance(node, ast.alias) and node.name == "*" for node in nodes):
        return code
    outer = [symbol for symbol in _symbols(table) if symbol.is_global()]
    bound = {symbol.get_name() for symbol in outer if symbol.is_assigned() or symbol.is_imported()}
    unbound = {symbol.get_name() for symbol in outer} - bound - set(dir(builtins))
    owners = (node.value for node in nodes if isinstance(node, ast.Attribute))
    dotted = {owner.id for owner in owners if isinstance(owner, ast.Name)}
    modules = (unbound & dotted & sys.stdlib_module_names) - {"datetime"}  # the module or the class
    added = [f"import {name}" for name in sorted(modules)]
    added += [f"from {_HOMES[name]} import {name}" for name in sorted(unbound & _HOMES.keys())]
    if not added:
        return code
    lines = code.split("\n")
    start = len(list(itertools.takewhile(re.compile("#!|#.*coding[:=]").match, lines)))
    for node in itertools.takewhile(_belongs_on_top, tree.body):
        start = node.end_lineno or start
    if any(node.lineno <= start < (node.end_lineno or 0) for node in tree.body):
        return code
    gap = ["", ""] if lines[start:] and lines[start].strip() else []
    return "\n".join([*lines[:start], *added, *gap, *lines[start:]])


def _symbols(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from table.get_symbols()
    for child in table.get_children():
        yield from _symbols(child)


def _belongs_on_top(node: ast.stmt) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or isinstance(node, ast.Import | ast.ImportFrom)
