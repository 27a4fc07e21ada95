"""A function that the task shows without a body: how to ask for it, and how to put it back."""

import ast
import textwrap
from typing import NamedTuple

from gavel.agents.runtime.prompt import paragraphs
from gavel.agents.specialists.coder_reading import code_blocks, fenced


class Stub(NamedTuple):
    block: str
    """The task's code block, which may have imports and finished functions too."""
    function: ast.FunctionDef

    @property
    def parameters(self) -> list[str]:
        return [argument.arg for argument in self.function.args.args]

    @property
    def signature(self) -> str:
        returns = self.function.returns and f" -> {ast.unparse(self.function.returns)}"
        return f"def {self.function.name}({ast.unparse(self.function.args)}){returns or ''}:"

    def in_words(self) -> str:
        """Shown a docstring, a small model spends most of its time copying it."""
        lines = self.block.split("\n")
        del lines[self.function.lineno - 1 : self.function.end_lineno]
        rest = "\n".join(lines).strip()
        return paragraphs(
            rest and fenced(".py", rest),
            f"Write the Python function `{self.signature}`",
            ast.get_docstring(self.function) or "",
        )

    def completed(self, reply: str) -> str:
        """The reply with the docstring, imports and definitions of the block that it left out."""
        try:
            written = ast.parse(reply).body
        except (SyntaxError, ValueError):
            return reply
        lines = reply.split("\n")
        for node in reversed(written):
            if isinstance(node, ast.Assert):
                # A model's guess at a result must not stop the file from loading.
                del lines[node.lineno - 1 : node.end_lineno]
            elif isinstance(node, ast.FunctionDef) and node.name == self.function.name:
                self._document(node, lines)
        present = set(map(_identity, written)) | {self.function.name}
        lacking = [n for n in ast.parse(self.block).body if _identity(n) not in present]
        given = self.block.split("\n")
        parts = [
            "\n".join(given[_first_line(node) - 1 : node.end_lineno])
            + ("" if isinstance(node, ast.Import | ast.ImportFrom) else "\n\n")
            for node in lacking
            if node.lineno < self.function.lineno
            or isinstance(node, ast.FunctionDef | ast.ClassDef)
        ]
        return (
            "\n\n\n".join(filter(None, ("\n".join(parts).strip(), "\n".join(lines).strip()))) + "\n"
        )

    def _document(self, node: ast.FunctionDef, lines: list[str]) -> None:
        first = node.body[0]
        on_its_own_line = not lines[first.lineno - 1][: first.col_offset].strip()
        if ast.get_docstring(self.function) and not ast.get_docstring(node) and on_its_own_line:
            text = ast.get_source_segment(self.block, self.function.body[0], padded=True) or ""
            at = _first_line(first) - 1
            while not lines[at - 1].strip() or lines[at - 1].lstrip().startswith("#"):
                at -= 1
            margin = lines[first.lineno - 1][: first.col_offset]
            lines.insert(at, textwrap.indent(textwrap.dedent(text), margin))


def stub_in(task: str) -> Stub | None:
    """The task's one unwritten function, if it has just one."""
    stubs = []
    for _, block in code_blocks(task):
        try:
            nodes = ast.parse(block).body
        except (SyntaxError, ValueError):
            continue
        stubs += [
            Stub(block, node)
            for node in nodes
            if isinstance(node, ast.FunctionDef) and all(map(_does_nothing, node.body))
        ]
    return stubs[0] if len(stubs) == 1 and not stubs[0].function.decorator_list else None


def _does_nothing(node: ast.stmt) -> bool:
    if isinstance(node, ast.Raise):
        return "NotImplementedError" in ast.unparse(node)
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or isinstance(node, ast.Pass)


def _identity(node: ast.stmt) -> str:
    return node.name if isinstance(node, ast.FunctionDef | ast.ClassDef) else ast.unparse(node)


def _first_line(node: ast.stmt) -> int:
    decorators = node.decorator_list if isinstance(node, ast.FunctionDef | ast.ClassDef) else []
    return (decorators[0] if decorators else node).lineno
