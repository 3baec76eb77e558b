import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from sedal_core.user_code import own_modules


def test_libraries_outside_the_environment_are_not_taken_for_the_users(tmp_path, monkeypatch):
    files = {
        "a_script": "a_script.py",
        "a_library": "modules/site-packages/a_library.py",
        "a_build": "a_build/__init__.py",
        "a_build.fast": "a_build/fast.so",
    }
    for name, file in files.items():
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        module.__file__ = str(tmp_path / file)
        module.__spec__ = ModuleSpec(name, None, origin=module.__file__)
    assert own_modules() & {*files, "torch", "json", "sedal_core"} == {"a_script"}
