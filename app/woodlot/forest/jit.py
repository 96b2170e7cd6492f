"""How kernels are compiled: once each, for the signatures that their annotations spell, and cached on disk."""

import contextlib
import functools
import hashlib
import inspect
import itertools
import os
import pickle
import re
import threading
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, serialize

from woodlot.forest.arrays import WRITABLE

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_CACHE_ROOT = Path(
    os.environ.get("WOODLOT_KERNEL_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "woodlot")
).expanduser()
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rf"^from {_PACKAGE.name}\.([\w.]+) import (.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_compilers: list[Callable[[], Any]] = []
_compiling = threading.Lock()

# Numba tests a signed index for wrap-around on every use. Hot loops cast their indices to skip that.
unsigned = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that Python calls. It may allocate, and it runs without the GIL."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _Cache(function)

    @functools.cache
    def compiled() -> Any:
        hints = typing.get_type_hints(function, include_extras=True)
        with _compiling:
            if not dispatcher.signatures:
                choices = [_numba_types(hints[name]) for name in inspect.signature(function).parameters]
                for signature in itertools.product(*choices):
                    dispatcher.compile(signature)
                # From here on, arguments of another type are an error rather than a pause for the compiler.
                dispatcher.disable_compile()
        return dispatcher

    _compilers.append(compiled)
    return cast(Function, functools.wraps(function)(lambda *arguments: compiled()(*arguments)))


def subkernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call. It can't allocate: without reference counts, passing arrays is free."""
    return _called_by_kernels(function, forceinline=False)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A subkernel that is always merged into its callers."""
    return _called_by_kernels(function, forceinline=True)


def compile_kernels() -> None:
    """Compile every kernel imported so far, or load it from the cache."""
    for compiled in _compilers:
        compiled()


def _called_by_kernels[Function: Callable[..., Any]](function: Function, forceinline: bool) -> Function:
    dispatcher = numba.njit(_nrt=False, no_cpython_wrapper=True, forceinline=forceinline, **_OPTIONS)(function)
    # Numba would compile a copy for each constant that it sees passed, such as a counter's initial 0.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: template(tuple(map(numba.types.unliteral, types)), named)
    return cast(Function, dispatcher)


def _numba_types(hint: Any) -> list[Any]:
    """The types that an annotation allows: one, but for a `Matrix`."""
    if hint in _SCALARS:
        return [_SCALARS[hint]]
    if typing.get_origin(hint) is typing.Annotated:
        kinds = hint.__metadata__
        return [kinds[0].copy(readonly=False)] if WRITABLE in kinds else list(kinds)
    fields = map(_numba_types, typing.get_type_hints(hint, include_extras=True).values())
    return [numba.types.BaseTuple.from_types(kinds, hint) for kinds in itertools.product(*fields)]


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Keeps our kernels in a folder of their own. Numba's setting for that would move every other library's too."""

    def __init__(self, function: Any, source: str) -> None:
        super().__init__(function, source)
        self._cache_path = str(_CACHE_ROOT / _digest(Path(source)))

    @classmethod
    def from_function(cls, function: Any, source: str) -> _Locator | None:
        locator = cls(function, source)
        try:
            locator.ensure_cache_path()
        except OSError:
            return None
        return locator


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator, caching.InTreeCacheLocator, caching.UserWideCacheLocator)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Storage

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        name = f"{self._impl.filename_base}.{_digest(Path(inspect.getfile(function)))}"
        self._cache_file = _CheckedFile(Path(self._cache_path), name)


class _CheckedFile:
    """Stands in for Numba's index and data files. Those have no checksum, and damaged machine code can do anything."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def load(self, key: Any) -> Any:
        """None if there is no sound file, so that the kernel is compiled and saved again."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if checksum == hashlib.sha256(payload).digest() else None

    def save(self, key: Any, compiled: Any) -> None:
        """A failed write costs only time. So do two at once, which at worst leave a file that fails its checksum."""
        payload = serialize.dumps(compiled)
        with contextlib.suppress(OSError):
            self._path(key).write_bytes(hashlib.sha256(payload).digest() + payload)

    def _path(self, key: Any) -> Path:
        """The key names the signature, the CPU and the function's code."""
        return self._folder / f"{self._name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"


@functools.cache
def _digest(source: Path) -> str:
    """Name a cache folder after all the source that a file's kernels can reach through imports.

    Numba watches only the kernel's own file, and not its bounds-checking switch.
    """
    sources = [source]
    for reached in sources:
        sources += [imported for imported in _imports(reached) if imported not in sources]
    settings = f"{numba.__version__} {numba.config.BOUNDSCHECK}"
    contents = [settings.encode(), *(reached.read_bytes() for reached in sources)]
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


@functools.cache
def _imports(source: Path) -> list[Path]:
    """The files of this package that a file imports, or imports names from."""
    found = []
    for module, names in _IMPORT.findall(source.read_text(encoding="utf-8")):
        folder = _PACKAGE.joinpath(*module.split("."))
        found += [folder.with_suffix(".py"), *(folder / f"{name}.py" for name in names.split(", "))]
    return [path for path in found if path.is_file()]
