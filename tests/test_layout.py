import ast
from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import cbmlab

SOURCE = Path(cbmlab.__file__).parent
MOST_MODULES = 20
# Members that a public class hides from users, and that its own package may use.
SHARED = {
    "auditing": "_result",
    "models": "_backbone_folder _cbm _check_is_measured _checked_forward _compute _contrary "
    "_encoder _forward _probabilities _target",
}


@pytest.fixture(scope="module")
def modules():
    return {
        ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts): file.read_text("utf-8")
        for file in SOURCE.rglob("*.py")
    }


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def imports(source):
    """Also those inside functions, and those for types alone."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("cbmlab"):
            yield from ((node.module, alias.name) for alias in node.names)


def private_uses(modules):
    """An imported private name; or a private member that the module doesn't define, unless it is
    that of `self` and comes from a base class in the same package.
    """
    defined = defaultdict(set)
    used = []
    for module, source in modules.items():
        used += [(module, None, name) for _, name in imports(source)]
        package = module.split(".")[1]
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                name = node.name
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                name = node.id if isinstance(node, ast.Name) else node.attr
            elif isinstance(node, ast.Attribute):
                is_own = ast.unparse(node.value) in ("self", "cls", "super()")
                used.append((module, package if is_own else module, node.attr))
                continue
            else:
                if isinstance(node, ast.keyword) and node.arg:
                    used.append((module, module, node.arg))
                continue
            defined[module].add(name)
            defined[package].add(name)
    return {
        f"{module}: {name}"
        for module, home, name in used
        if is_private(name)
        and name not in defined[home]
        and not (home and name in SHARED.get(module.split(".")[1], "").split())
    }


def test_no_module_uses_anothers_private_names(modules):
    assert not private_uses(modules)


@pytest.mark.parametrize(
    "source",
    ["from cbmlab.a.one import _size\n_size = 1", "model._size", "replace(model, _size=2)"],
)
def test_a_private_name_is_noticed_though_its_package_has_one_like_it(source):
    assert private_uses({"cbmlab.a.one": "_size = 1", "cbmlab.a.two": source})


def test_no_modules_import_each_other(modules):
    graph = {
        module: {
            f"{home}.{name}" if f"{home}.{name}" in modules else home
            for home, name in imports(source)
        }
        for module, source in modules.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_no_folder_is_crowded():
    sizes = Counter(file.parent for file in SOURCE.rglob("[!_]*.py"))
    assert not {folder: size for folder, size in sizes.items() if size > MOST_MODULES}
