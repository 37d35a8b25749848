"""Compiles the CPU kernels into the wheel. Without a compiler, the wheel is pure Python."""

import importlib.util
import runpy
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        building = runpy.run_path(f"{self.root}/qa_jax/ops/cpu/building.py")
        headers = Path(importlib.util.find_spec("jaxlib").origin).with_name("include")
        try:
            libraries = building["build"](headers)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"Leaving out the CPU kernels: {error}")
            return
        build_data["artifacts"] += [path.relative_to(self.root).as_posix() for path in libraries]
        # The libraries do not link to Python, so the wheel suits any version of it.
        build_data.update(pure_python=False, tag=f"py3-none-{building['wheel_platform']()}")
