"""Print a commit's public surface as JSON, for test_surface.py. Run it as record.py is run."""

import contextlib
import importlib
import inspect
import io
import json
import re

from qa_jax import models
from qa_jax.cli import main
from qa_jax.config import Config
from qa_jax.config.recipes import shipped_recipes

READERS = ["BertBiDAF", "Bert", "BiDAF", "QANet", "QANetXL", "TransformerXL"]


def help_of(*command):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main([*command, "--help"])
    return printed.getvalue()


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, p.default is p.empty] for p in found]


def calls():
    for module in map(importlib.import_module, ["qa_jax", "qa_jax.config", "qa_jax.models"]):
        for name in module.__all__:
            if callable(value := getattr(module, name)) and name != "UserError":
                yield f"{module.__name__}.{name}", parameters(value)
                for own, method in inspect.getmembers(value, inspect.isroutine):
                    is_ours = (getattr(method, "__module__", None) or "").startswith("qa_jax")
                    if is_ours and (own == "__call__" or not own.startswith("_")):
                        yield f"{module.__name__}.{name}.{own}", parameters(method)


def surface():
    commands = re.findall(r"^ +([a-z]+)  ", help_of(), re.MULTILINE)
    configs = {name: Config(model=getattr(models, f"{name}Config")()) for name in READERS}
    return {
        "calls": dict(calls()),
        "flags": {name: sorted({*re.findall(r"--[\w-]+", help_of(name))}) for name in commands},
        "defaults": {name: config.settings() for name, config in configs.items()},
        "recipes": sorted(shipped_recipes()),
    }


if __name__ == "__main__":
    print(json.dumps(surface()))
