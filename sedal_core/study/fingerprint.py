"""Name a computation by all that it depends on: its values, and the code that they can reach.

Code of sedal or of the user is followed through every function, class and global that it names,
so that an edit to any of them gives a new name. Comments, docstrings and line numbers do not
count. An installed library counts by its version. Files that the code opens, the environment and
modules that are imported by a computed name are not seen.
"""

import dis
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor

from sedal_core.user_code import is_installed, package_of


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


class Fingerprint:
    """The name of some values, as ``key``.

    Args:
        values: anything that can be pickled.
        editable: packages to follow even if they are installed, such as that of a user's sampler.
        settled: functions to leave out, since what they would give is among the values.

    Attributes:
        modules: the user's modules that were followed, which a worker must be sent.
    """

    def __init__(
        self, values: object, editable: Iterable[str] = (), settled: Iterable[object] = ()
    ) -> None:
        self._editable = {"sedal_core", *map(package_of, editable)} - sys.stdlib_module_names
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, object]] = {id(each): (-1, each) for each in settled}
        self.modules: set[str] = set()
        self._add(values)
        self.key = self._hash.hexdigest()[:32]

    def _write(self, *parts: object) -> None:
        self._hash.update(repr(parts).encode())

    def _follows(self, module: str | None) -> bool:
        package = package_of(module)
        if package not in self._editable and is_installed(package):
            return False
        if module in sys.modules and package not in ("sedal_core", "__main__"):
            self.modules.add(module)
        return True

    def _library(self, module: str, name: str = "") -> None:
        if package_of(module) == "tqdm":  # its bars are of another class in a notebook
            return
        version = getattr(sys.modules.get(package_of(module)), "__version__", "")
        self._write(module, name, str(version).partition("+")[0])  # any build of one release

    def _add(self, value: Any) -> None:
        if value is None or isinstance(value, int | float | complex | str | bytes | PurePath):
            self._write(value)
        elif isinstance(value, tuple | list):
            self._write(type(value).__name__, len(value))
            for item in value:
                self._add(item)
        elif isinstance(value, set | frozenset):
            self._write(sorted(Fingerprint(item, self._editable).key for item in value))
        elif isinstance(value, Tensor):
            self._write(value.dtype, value.detach().tolist())
        elif isinstance(value, np.ndarray):
            self._add((str(value.dtype), value.tolist()) if value.dtype == object else None)
            self._write(value.dtype, value.shape)
            self._hash.update(b"" if value.dtype == object else value.tobytes())
        elif isinstance(value, CodeType):
            self._add((value.co_code, value.co_names, value.co_consts))
        elif isinstance(value, ModuleType):
            self._module(value, vars(value))
        elif is_dataclass(value) and not isinstance(value, type) and hasattr(value, "__dict__"):
            # By value, so that it makes no difference whether two equal ones are one object.
            self._add((type(value), [getattr(value, field.name) for field in fields(value)]))
        elif id(value) in self._seen:
            self._write("again", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value  # kept alive, or its id is reused
            self._object(value)

    def _object(self, value: Any) -> None:
        if isinstance(value, dict):
            self._add(list(value.items()))
        elif isinstance(value, property):
            self._add(value.fget)
        elif isinstance(value, cached_property):
            self._add(value.func)
        elif isinstance(value, FunctionType | type) and not self._follows(value.__module__):
            self._library(value.__module__, value.__qualname__)
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, type):
            members = [
                (name, member)
                for name, member in vars(value).items()
                if inspect.isfunction(member) or not name.startswith(("__", "_abc_"))
            ]
            self._add((value.__bases__, members))
        elif inspect.ismethod(value):
            self._add((value.__self__, value.__func__))
        elif (callable(value) and "__wrapped__" in dir(value)) or isinstance(value, classmethod):
            self._add(value.__wrapped__)
        else:
            self._pickled(value)

    def _pickled(self, value: Any) -> None:
        try:
            recipe = value.__reduce_ex__(4)
        except (TypeError, RuntimeError):  # a lock or an open file, say
            recipe = type(value)
        if isinstance(recipe, tuple):
            recipe = [list(part) if isinstance(part, Iterator) else part for part in recipe]
        self._add(recipe)

    def _function(self, function: FunctionType) -> None:
        code = function.__code__
        steps = [step for part in _nested(code) for step in dis.get_instructions(part)]
        steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
        names = [name for part in _nested(code) for name in part.co_names]
        constants = [None if c is function.__doc__ else c for c in code.co_consts]
        self._add((code.co_code, code.co_names, constants))
        self._add((function.__defaults__, function.__kwdefaults__))
        self._add([cell.cell_contents for cell in function.__closure__ or ()])
        for i, step in enumerate(steps):
            if step.opname == "LOAD_GLOBAL":
                self._named(function.__globals__.get(step.argval), names)
            elif step.opname == "IMPORT_NAME":
                level, wanted = steps[i - 2].argval, steps[i - 1].argval
                package = function.__globals__.get("__package__")
                module = importlib.util.resolve_name("." * level + step.argval, package)
                if self._follows(module):
                    self._module(__import__(module, fromlist=wanted), names)

    def _named(self, value: object, names: Iterable[str]) -> None:
        if isinstance(value, ModuleType):
            self._module(value, names)
        else:
            self._add(value)

    def _module(self, module: ModuleType, names: Iterable[str]) -> None:
        """Those of its attributes that are among the names."""
        if not self._follows(module.__name__):
            self._library(module.__name__)
            return
        names = [name for name in dict.fromkeys(names) if not name.startswith("__")]
        for name in names:
            if name in dir(module):
                self._named(getattr(module, name), [other for other in names if other != name])
