"""Recipes, which are Python files that define `config`, and the user's other Python files."""

import contextlib
import dataclasses
import importlib
import sys
import traceback
import types
from collections.abc import Iterator
from pathlib import Path

from qa_jax.config.config import Config, Origin, stated
from qa_jax.errors import UserError, first_line
from qa_jax.files import fingerprint, shipped_folder

SHIPPED = shipped_folder("configs", in_wheel="recipes")


class _PlacedError(UserError):
    """An error that already names its file and line."""


def shipped_recipes() -> list[str]:
    return sorted(p.relative_to(SHIPPED).with_suffix("").as_posix() for p in SHIPPED.rglob("*.py"))


def find_recipe(name: str | Path) -> Path:
    if (path := Path(name).expanduser()).suffix == ".py" and path.is_file():
        return path
    if str(name) in shipped_recipes():
        return SHIPPED / f"{name}.py"
    raise UserError(
        f"no recipe {str(name)!r}: give a .py file, or one of {', '.join(shipped_recipes())}"
    )


def load_recipe(name: str | Path) -> Config:
    """Load the config of a recipe file, or of a shipped recipe such as "qanet"."""
    path = find_recipe(name)
    config = getattr(_run_file(path), "config", None)
    if not isinstance(config, Config):
        raise UserError(f"{path} must define `config = Config(...)`")
    if path.resolve().is_relative_to(SHIPPED):
        within = path.resolve().relative_to(SHIPPED).as_posix()
        return dataclasses.replace(config, origin=Origin(within, stated(config)))
    return config


def include(name: str) -> None:
    """Run a Python file or import a module, so that the readers it defines can be loaded."""
    path = Path(name).expanduser()
    if path.is_file():
        _run_file(path)
    elif path.suffix == ".py":
        raise UserError(f"--include {name}: no such file")
    else:
        with _users_code(f"--include {name}", Path.cwd()):
            importlib.import_module(name)


def _run_file(path: Path) -> types.ModuleType:
    # Dataclasses look their module up by name, to read annotations that are strings.
    module = types.ModuleType(f"_qa_jax_{fingerprint(str(path.resolve()))}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    with _users_code(str(path), path.resolve().parent):
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


@contextlib.contextmanager
def _users_code(name: str, folder: Path) -> Iterator[None]:
    """Let the user's code import the files in `folder`, and turn its failure into one line."""
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    except _PlacedError:  # From a recipe that this one loads.
        raise
    except Exception as error:
        problem = error.msg if isinstance(error, SyntaxError) else first_line(error)
        raise _PlacedError(f"{_place_of(error, folder) or name}: {problem}") from error
    finally:
        sys.path.remove(str(folder))


def _place_of(error: Exception, folder: Path) -> str | None:
    """Name the last line to run in a file of the folder, and not in a library."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if (file := Path(frame.filename)).is_file() and file.resolve().parent == folder:
            return f"{frame.filename}, line {frame.lineno}"
    return None
