"""Load a user's own samplers and encoders, and tell their modules from installed libraries."""

import importlib.util
import pkgutil
import site
import sys
import sysconfig
from functools import cache
from pathlib import Path

from sedal_core.errors import InputError

_LIBRARIES = [
    Path(folder).resolve()
    for folder in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
]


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
    return any(
        Path(place).resolve().is_relative_to(folder)
        for place in filter(None, places)
        for folder in _LIBRARIES
    )


def own_modules() -> set[str]:
    """The loaded modules that are the user's to edit."""
    return {
        name
        for name, module in sys.modules.copy().items()
        if package_of(name) not in ("sedal_core", "__main__")
        and not is_installed(package_of(name))
        and getattr(module, "__file__", None)
    }


def imported(address: str) -> object:
    """What ``module:name`` names."""
    # A command, unlike a script, does not look for modules in the working folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(address)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"{address} cannot be loaded: {error}.") from error
