"""Public names that load on first use, so that `voxbayes --help` does not wait for Numba."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(package: str, **homes: tuple[str, ...]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`; each keyword is a submodule, with the names that it holds."""

    def find(name: str) -> Any:
        for module, names in homes.items():
            if name in names:
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
