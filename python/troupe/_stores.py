"""Key-value stores of several kinds, behind the one interface that a rendezvous uses."""

import contextlib
import errno
import importlib
import os
import stat
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class Store(ABC):
    @abstractmethod
    def set(self, key: str, value: str) -> None: ...

    @abstractmethod
    def get(self, key: str) -> str | bytes | None:
        """None, or an empty value, if the key is not set."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """The key need not be set."""

    def prepare(self, keys: Iterable[str]) -> None:  # noqa: B027
        """Makes sure that `get` will not wait for these keys. It may clear them."""


def open_store(call: str, store: Any) -> Store:
    """Adapts whatever a user has passed as a store."""
    if isinstance(store, str | os.PathLike):
        return _Folder(call, os.fsdecode(store))
    if store is not None and store is sys.modules.get("ray.experimental.internal_kv"):
        ray_store: Store = importlib.import_module("troupe.ray._store").in_namespace(call)
        return ray_store
    if _has(store, "compare_set", "delete_key") and _TorchStore.suits(store):
        return _TorchStore(store)
    if _has(store, "set", "get"):
        return _SetAndGet(store)
    if _has(store, "__setitem__", "get", "pop"):
        return _Mapping(store)
    raise TypeError(
        f"{call}: store is {store!r:.100}, but must be a folder's path, a store of PyTorch's, "
        "ray.experimental.internal_kv, a mapping, or have the methods set(key, value) and get(key)"
    )


def _has(value: object, *methods: str) -> bool:
    is_instance = not isinstance(value, type)
    return is_instance and all(callable(getattr(value, name, None)) for name in methods)


class _Folder(Store):
    """A file for each key, which only its owner can read."""

    def __init__(self, call: str, path: str) -> None:
        if not path or "://" in path:
            raise ValueError(f"{call}: store is {path!r}, but a string must be a folder's path")
        self._path = Path(path).absolute()
        try:
            self._path.mkdir(0o700, parents=True, exist_ok=True)
            # A network file system may give this user's files another owner than its uid here.
            with tempfile.TemporaryFile(dir=self._path) as probe:
                self._owner = os.fstat(probe.fileno()).st_uid
        except OSError as error:
            raise ValueError(
                f"{call}: store is {path!r}, but must be a folder that this user can write in "
                f"({error.strerror})"
            ) from error

    def set(self, key: str, value: str) -> None:
        descriptor, draft = tempfile.mkstemp(prefix=f"{key}.", dir=self._path)
        try:
            with open(descriptor, "w") as file:
                file.write(value)
            os.replace(draft, self._path / key)  # So that no reader sees a part of the value.
        except BaseException:
            Path(draft).unlink(missing_ok=True)
            raise

    def get(self, key: str) -> bytes | None:
        # Opening the folder makes NFS check it again. Otherwise a new file may be hidden for 60 s.
        os.close(os.open(self._path, os.O_RDONLY | os.O_DIRECTORY))
        try:
            with open(self._path / key, "rb") as file:
                if os.fstat(file.fileno()).st_uid != self._owner:
                    raise PermissionError(f"{file.name} is another user's; use a folder of yours")
                return file.read()
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ESTALE):
                return None
            raise

    def delete(self, key: str) -> None:
        (self._path / key).unlink(missing_ok=True)


class _TorchStore(Store):
    _UNSET = "unset"

    @classmethod
    def suits(cls, store: Any) -> bool:
        """A subclass in Python inherits these methods, but need not implement them."""
        try:
            store.compare_set("troupe", cls._UNSET, cls._UNSET)
            store.delete_key("troupe")
        except RuntimeError:
            return False
        return True

    def __init__(self, store: Any) -> None:
        self._store = store
        while hasattr(store, "underlying_store"):
            store = store.underlying_store
        if path := getattr(store, "path", None):
            self._hide_from_other_users(Path(path))

    @staticmethod
    def _hide_from_other_users(file: Path) -> None:
        """A FileStore keeps deleted values, in a file that PyTorch lets every user read."""
        with contextlib.suppress(OSError):
            mode = stat.S_IMODE(file.stat().st_mode)
            if not mode & (stat.S_IWGRP | stat.S_IWOTH):  # Else it is shared on purpose.
                file.chmod(mode & stat.S_IRWXU)

    def set(self, key: str, value: str) -> None:
        self._store.set(key, value)

    def get(self, key: str) -> bytes | None:
        # PyTorch's `get` waits for the key, even if it is deleted just after `check` has found it.
        # This changes nothing, and returns the value, or its own argument if there is none.
        value: bytes = self._store.compare_set(key, self._UNSET, self._UNSET)
        return None if value == self._UNSET.encode() else value

    def delete(self, key: str) -> None:
        self._store.delete_key(key)


class _SetAndGet(Store):
    """With no `delete` method, a key is cleared by setting it to "", and `get` may wait."""

    def __init__(self, store: Any) -> None:
        self._store = store
        self._can_delete = _has(store, "delete")

    def set(self, key: str, value: str) -> None:
        self._store.set(key, value)

    def get(self, key: str) -> str | bytes | None:
        with contextlib.suppress(KeyError, FileNotFoundError):
            value: str | bytes | None = self._store.get(key)
            return value
        return None

    def delete(self, key: str) -> None:
        if not self._can_delete:
            return self.set(key, "")
        with contextlib.suppress(KeyError, FileNotFoundError):
            self._store.delete(key)

    def prepare(self, keys: Iterable[str]) -> None:
        if not self._can_delete:
            for key in keys:
                self.set(key, "")


class _Mapping(Store):
    def __init__(self, mapping: Any) -> None:
        self._mapping = mapping

    def set(self, key: str, value: str) -> None:
        self._mapping[key] = value

    def get(self, key: str) -> str | bytes | None:
        value: str | bytes | None = self._mapping.get(key)
        return value

    def delete(self, key: str) -> None:
        self._mapping.pop(key, None)
