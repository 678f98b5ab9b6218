"""A hash of what some of this package's code does, whatever its comments and layout."""

import ast
import functools
from pathlib import Path

from dfpn_core.hashing import content_name

_ROOT = Path(__file__).parent.parent


@functools.cache
def code_hash(*modules: str) -> str:
    """Of `modules` and all of this package that they import."""
    pending, code = list(modules), dict[str, str]()
    while pending:
        path = _ROOT / (module := pending.pop()).replace(".", "/")
        files = [file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]
        if files and module not in code and module.startswith(f"{__package__}."):
            tree = ast.parse(files[0].read_bytes())
            pending += _without_docstrings(tree)
            code[module] = ast.unparse(tree)
    return content_name(sorted(code.items()))


def _without_docstrings(tree: ast.Module) -> list[str]:
    """Removes them in place, and returns the names that may be modules which it imports."""
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            imported += [f"{node.module}", *(f"{node.module}.{one.name}" for one in node.names)]
        elif isinstance(node, ast.Import):
            imported += [one.name for one in node.names]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            del node.body[: ast.get_docstring(node) is not None]
    return imported
