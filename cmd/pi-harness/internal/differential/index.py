"""Prints the declarations of the Python files under the current folder as JSON, without running any of them.

Standard input has paths that each end in NUL. With the argument `true` it reads just those files, and otherwise it
reads the rest and hashes nothing.
"""

from __future__ import annotations

import ast
import gc
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

NOT_SOURCE = re.compile(r"\..*|tests?|node_modules|site-packages|test_.*\.py|.*_test\.py|conftest\.py|setup\.py")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DIFFERING = sys.argv[1] == "true"


def sources() -> Iterator[Path]:
    for folder, folders, files in os.walk("."):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [] if is_environment else sorted(name for name in folders if not NOT_SOURCE.fullmatch(name))
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py") and not NOT_SOURCE.fullmatch(name))


def module_name(path: Path) -> str:
    """Names the module from the first folder that is a package, or else from the top or from src."""
    parts = path.with_suffix("").parts
    packages = [depth for depth in range(len(parts) - 1) if Path(*parts[: depth + 1], "__init__.py").exists()]
    start = packages[0] if packages else int(parts[0] == "src" and len(parts) > 1)
    names = [name for name in parts[start:] if name != "__init__"]
    return ".".join(names) if all(name.isidentifier() for name in names) else path.stem


def names_in(nodes: list[ast.AST]) -> set[str]:
    found = [inner for node in nodes for inner in ast.walk(node)]
    return {n.id for n in found if isinstance(n, ast.Name)} | {n.attr for n in found if isinstance(n, ast.Attribute)}


def declarations(path: Path, module: str, body: list[ast.stmt], owner: str = "") -> Iterator[dict[str, object]]:
    """A name is its own key. PATH:NAME is the key of an import, and PATH: that of whatever else the module runs."""
    here = f"{path}:"
    owner_name = owner.rpartition(".")[2]

    def symbol(name: str, keys: list[str], refs: set[str], hashed: list[ast.AST], node: ast.stmt) -> dict[str, object]:
        return {
            "ID": here + name,
            "Name": name,
            "Keys": keys,
            "Refs": sorted(refs | {here + ref for ref in refs}),
            "Hash": hashlib.sha256("".join(map(ast.dump, hashed)).encode()).hexdigest() if DIFFERING else "",
            "Callable": isinstance(node, FUNCTIONS),
            "Module": module,
            "Path": str(path),
            "Start": min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]),
            "End": node.end_lineno,
        }

    for node in body:
        if isinstance(node, FUNCTIONS):
            if ast.get_docstring(node) is not None:
                del node.body[0]
            # A special method is reached through its class.
            key = owner_name if owner and node.name.startswith("__") and node.name.endswith("__") else node.name
            yield symbol(f"{owner}.{node.name}".lstrip("."), [key], names_in([node]) | {"", owner_name}, [node], node)
        elif isinstance(node, ast.ClassDef):
            name, heading = f"{owner}.{node.name}".lstrip("."), [*node.bases, *node.keywords, *node.decorator_list]
            yield symbol(name, [node.name], names_in(heading), heading, node)
            yield from declarations(path, module, node.body, name)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue
        elif owner:
            yield symbol(owner, [owner_name], names_in([node]), [node], node)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            origin = ast.Constant("." * getattr(node, "level", 0) + (getattr(node, "module", None) or ""))
            for alias in node.names:
                name = (alias.asname or alias.name).partition(".")[0].strip("*")
                yield symbol(name, [here + name], {alias.name}, [origin, alias], node)
        elif isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
            for name in sorted(names_in(node.targets if isinstance(node, ast.Assign) else [node.target])):
                yield symbol(name, [name], names_in([node]), [node], node)
        else:
            yield symbol("", [here], set(), [node], node)


def main() -> None:
    symbols: list[dict[str, object]] = []
    listed = set(sys.stdin.buffer.read().split(b"\0"))
    # Syntax trees have no cycles, and looking for some is slow.
    gc.disable()
    for path in sources():
        if (os.fsencode(path) in listed) != DIFFERING:
            continue
        try:
            symbols += declarations(path, module_name(path), ast.parse(path.read_bytes()).body)
        except (OSError, SyntaxError, ValueError, RecursionError):
            continue
    sys.stdout.write(json.dumps(symbols))


main()
