"""The kernels' build. The package's own build runs this file, so it imports nothing of ours."""

import hashlib
import os
import platform
import shlex
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path(__file__).parent
NARROWEST = 4

_FLAGS = "-std=c++17 -O2 -ffp-contract=fast -fno-math-errno -DNDEBUG"
_LIBRARY_FLAGS = "-shared -fPIC -fvisibility=hidden -pthread"
# By the floats in a vector. One source serves them all, and the processor chooses when it loads.
_X86_FLAGS = {NARROWEST: "", 8: "-mavx2 -mfma", 16: "-mavx512f -mavx512vl -mfma"}
_OLDEST_MACOS = 11


def library_path(lanes: int) -> Path:
    """Name a library for its source, so that one left from an earlier source is never loaded."""
    sources = sorted([*FOLDER.glob("*.h"), *FOLDER.glob("*.cc")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return FOLDER / f"kernels-{digest[:8]}-{lanes}.so"


def wheel_platform() -> str:
    """Name what the libraries run on. A Mac's Python may name two processors and an older macOS."""
    if platform.system() == "Darwin":
        return f"macosx_{_OLDEST_MACOS}_0_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")


def build(xla_headers: str | Path) -> list[Path]:
    """Compile the libraries. Raise OSError with no compiler, and CalledProcessError if it fails."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    flags = _X86_FLAGS if is_x86 else {NARROWEST: ""}
    is_mac = platform.system() == "Darwin"  # Its compiler would otherwise ask for this very macOS.
    target = f"-arch {platform.machine()} -mmacosx-version-min={_OLDEST_MACOS}.0" * is_mac

    def compile_for(lanes: int) -> Path:
        command = [*shlex.split(os.environ.get("CXX", "c++")), "-isystem", str(xla_headers)]
        command += f"{_FLAGS} {_LIBRARY_FLAGS} {flags[lanes]} {target}".split()
        # Renamed into place, since overwriting a library crashes a program that has it loaded.
        draft = FOLDER / f"draft-{os.getpid()}-{lanes}.so"
        subprocess.run([*command, str(FOLDER / "library.cc"), "-o", str(draft)], check=True)
        return draft.replace(library_path(lanes))

    with ThreadPoolExecutor() as pool:
        built = list(pool.map(compile_for, flags))
    for stale in set(FOLDER.glob("kernels-*.so")) - set(built):
        stale.unlink()
    return built
