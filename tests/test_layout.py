import ast
from collections import defaultdict
from pathlib import Path

import cbmlab

SOURCE = Path(cbmlab.__file__).parent


def test_no_package_uses_anothers_underscore_members():
    defined, used = defaultdict(set), defaultdict(set)
    for file in SOURCE.rglob("*.py"):
        package = file.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined[package].add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined[package].add(node.id)
            elif isinstance(node, ast.Attribute):
                (defined if isinstance(node.ctx, ast.Store) else used)[package].add(node.attr)
            elif isinstance(node, ast.keyword) and node.arg:
                used[package].add(node.arg)
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("cbmlab"):
                used[package].update(alias.name for alias in node.names)
    foreign = {
        f"{package}: {name}"
        for package, names in used.items()
        for name in names - defined[package]
        if name.startswith("_") and not name.startswith("__")
    }
    assert not foreign
