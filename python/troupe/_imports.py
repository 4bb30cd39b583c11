"""Acting on a framework once the program has imported it, without importing it for the program."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

_actions: dict[str, Callable[[], object]] = {}


def when_imported(name: str, action: Callable[[], object]) -> None:
    """Calls `action` now if that module has been imported, and otherwise just after it is."""
    if name in sys.modules:
        action()
        return
    _actions[name] = action
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """Finds a module as the other finders would, and adds a step to its loader."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: ModuleType | None = None) -> Any:
        if name not in _actions:
            return None
        others = (each for each in sys.meta_path if each is not _Finder)
        specs = (
            each.find_spec(name, path, target) for each in others if hasattr(each, "find_spec")
        )
        spec: Any = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            # A loader may serve other modules too.
            if module.__name__ == name and (action := _actions.pop(name, None)):
                action()

        spec.loader.exec_module = execute_and_act
        return spec
