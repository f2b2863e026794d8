"""Finding the code that an entry names: `package.module:Name` or `file.py:Name`."""

import contextlib
import hashlib
import importlib
import modulefinder
import pkgutil
import re
import site
import sys
import sysconfig
import traceback
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from slippery_envs.errors import SlipperyError

_FOLDERS = re.compile(r"(?<![\w)\]])(?:[A-Za-z]:)?(?:[/\\][^/\\\s]+)+[/\\]")
_PACKAGE = Path(__file__).parent.parent
_INSTALLED = [_PACKAGE, *map(Path, [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")])]


def describe(error: BaseException) -> str:
    """The error in one line, with the place in the user's own code. It names no folder, so records can keep it."""
    if isinstance(error, SlipperyError):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(Path(frame.filename))]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    text = str(error).strip().partition("\n")[0][:500]
    return f"{type(error).__name__}: {_FOLDERS.sub('', text)}{place}"


@contextlib.contextmanager
def users_code(doing: str) -> Iterator[None]:
    """A mistake in the user's code becomes one message."""
    try:
        yield
    except (SlipperyError, MemoryError):
        raise
    except Exception as error:
        raise SlipperyError(f"Cannot {doing}: {describe(error)}") from error


class Sources:
    """Loads what one entry names, and notes the hash of each file of the user's that this involves."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder  # that relative paths start from
        self.hashes: dict[str, str] = {}

    def importable(self, use: str) -> str:
        """`use` as module:Name."""
        location, _, name = use.rpartition(":")
        if not location or not name:
            raise SlipperyError(f"{use!r} must have the form file.py:Name or package.module:Name")
        if not location.endswith(".py"):
            return use
        path = (self.folder / Path(location).expanduser()).resolve()
        if not path.is_file():
            raise SlipperyError(f"There is no file {self.folder / location}")
        # Named by content, so that it neither hides another module nor outlives an edit.
        source = path.read_bytes()
        module_name = f"slippery_entry_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
        if module_name not in sys.modules:
            _execute(module_name, path, source)
        return f"{module_name}:{name}"

    def load(self, use: str) -> Any:
        module_name, name = self.importable(use).split(":")
        with users_code(f"load {use.removesuffix(':__name__')}"):
            module = importlib.import_module(module_name)
        if module.__file__ and _is_users(path := Path(module.__file__)):
            self._note(path, path.parents[module_name.count(".") + (path.name == "__init__.py")])
        try:
            return pkgutil.resolve_name(f"{module_name}:{name}")
        except (AttributeError, ValueError):
            raise SlipperyError(f"{use.rpartition(':')[0]} defines no {name!r}") from None

    def _note(self, path: Path, root: Path) -> None:
        """The file, and those beside it that it imports."""
        finder = modulefinder.ModuleFinder([str(root)])
        finder.run_script(str(path))
        for module in finder.modules.values():
            if file := getattr(module, "__file__", None):
                content = Path(file).read_bytes().replace(b"\r\n", b"\n")
                self.hashes[Path(file).relative_to(root).as_posix()] = hashlib.sha256(content).hexdigest()[:16]


def without_folders(use: str) -> str:
    location, _, name = use.rpartition(":")
    return f"{Path(location).name}:{name}" if location.endswith(".py") else use


def _is_users(path: Path) -> bool:
    return path.is_file() and not any(path.is_relative_to(folder) for folder in _INSTALLED)


def _execute(module_name: str, path: Path, source: bytes) -> None:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = sys.modules[module_name] = types.ModuleType(module_name)
    module.__file__ = str(path)
    try:
        with users_code(f"load {path.name}"):
            exec(compile(source, path, "exec"), vars(module))
    except SlipperyError:
        del sys.modules[module_name]
        raise
