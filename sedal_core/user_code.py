"""Load a user's own samplers and encoders, and tell their modules from installed libraries."""

import importlib.util
import pkgutil
import sys
import sysconfig
from functools import cache
from pathlib import Path

from sedal_core.errors import InputError

# By name, since a cluster's module system adds such folders through PYTHONPATH.
_LIBRARIES = {"site-packages", "dist-packages"}
_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()


def package_of(module: str | None) -> str:
    return (module or "__main__").partition(".")[0]


@cache
def is_installed(package: str) -> bool:
    if package == "__main__":
        return False
    if package in sys.stdlib_module_names:
        return True
    spec = getattr(sys.modules.get(package), "__spec__", None)
    if package not in sys.modules and (spec := importlib.util.find_spec(package)) is None:
        return True  # not there at all, so it cannot change a result
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    paths = [Path(place).resolve() for place in places if place]
    return any(_LIBRARIES & set(path.parts) or path.is_relative_to(_STANDARD) for path in paths)


def own_modules() -> set[str]:
    """The loaded modules that are the user's to edit. A compiled package cannot be loaded twice."""
    files = {
        name: str(file)
        for name, module in sys.modules.copy().items()
        if not is_installed(package_of(name)) and (file := getattr(module, "__file__", None))
    }
    compiled = {package_of(name) for name, file in files.items() if not file.endswith(".py")}
    return {name for name in files if package_of(name) not in {"sedal_core", "__main__", *compiled}}


def imported(address: str) -> object:
    """What ``module:name`` names."""
    # A command, unlike a script, does not look for modules in the working folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(address)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"{address} cannot be loaded: {error}.") from error
