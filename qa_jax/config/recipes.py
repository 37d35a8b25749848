"""Recipes: Python files that define `config`."""

import runpy
from pathlib import Path

from qa_jax.config.sections import Config
from qa_jax.errors import UserError, first_line

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the checkout's configs/ inside the package.
SHIPPED = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "configs"


def shipped_recipes() -> list[str]:
    return sorted(p.relative_to(SHIPPED).with_suffix("").as_posix() for p in SHIPPED.rglob("*.py"))


def find_recipe(name: str | Path) -> Path:
    if Path(name).suffix == ".py" and Path(name).is_file():
        return Path(name)
    if str(name) in shipped_recipes():
        return SHIPPED / f"{name}.py"
    raise UserError(
        f"no recipe {str(name)!r}: give a .py file, or one of {', '.join(shipped_recipes())}"
    )


def load_recipe(name: str | Path) -> Config:
    """The config of a recipe file, or of a shipped recipe such as "qanet"."""
    path = find_recipe(name)
    try:
        config = runpy.run_path(str(path)).get("config")
    except Exception as error:  # A recipe is the user's code, and may fail in any way.
        raise UserError(f"{path}: {first_line(error)}") from error
    if not isinstance(config, Config):
        raise UserError(f"{path} must define `config = Config(...)`")
    return config
