"""Compile the C kernels into one library.

The package's build runs this file by its path, so it imports the standard library only.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

FOLDER = Path(__file__).parent
SOURCE = FOLDER / "c"
FRAMEWORK = "libtensorflow_framework.so.2"

FLAGS = ["-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-ffp-contract=fast", "-fno-math-errno"]
WARNINGS_AS_ERRORS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]

# For each form: its instructions, the floats in a vector, and the rows of a tile that its registers hold.
PORTABLE = {"portable": ["-DLANES=4", "-DTILE_ROWS=6"]}
X86 = {
    "avx2": ["-mavx2", "-mfma", "-DLANES=8", "-DTILE_ROWS=6"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mfma", "-DLANES=16", "-DTILE_ROWS=8"],
}


class BuildError(Exception):
    """The kernels could not be compiled."""


def library_path() -> Path:
    """Give the path where the library of the present source belongs. A change to it changes the name."""
    digest = hashlib.sha256()
    for path in [Path(__file__), *sorted(SOURCE.glob("*.[ch]"))]:
        digest.update(path.read_bytes())
    return FOLDER / f"kernels-{platform.machine()}-{digest.hexdigest()[:12]}.so"


def system_compiler() -> list[str] | None:
    """Give the command in `CC`, or else `cc`, if it can compile C."""
    command = shlex.split(os.environ.get("CC") or "cc")
    try:
        _run([*command, "-fsyntax-only", SOURCE / "ops.c"])
    except BuildError:
        return None
    return command


def compiler() -> list[str]:
    """Give the system's compiler or, without one, that of the package `ziglang`."""
    command = system_compiler()
    if command:
        return command
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline", "-s"]
    raise BuildError("There is no C compiler. Install marl-run again, or run: pip install ziglang")


def compile_library(path: Path, flags: Sequence[str] = ()) -> None:
    """Write the library, with every form that this kind of processor may have, to `path`.

    Args:
        path: The library appears there whole, so several processes may build it at once.
        flags: More flags for the compiler.
    """
    if sys.platform == "win32":
        raise BuildError("They are not made for Windows.")
    command = [*compiler(), *FLAGS, *flags]
    forms = PORTABLE | X86 if platform.machine() == "x86_64" else PORTABLE
    with tempfile.TemporaryDirectory(prefix=".build-", dir=path.parent) as scratch:
        objects = [Path(scratch, f"{form}.o") for form in forms]
        for form, target in zip(forms, objects, strict=True):
            _run([*command, *forms[form], f"-DFORM={form}", "-c", SOURCE / "kernels.c", "-o", target])
        built = Path(scratch, path.name)
        linking = _link_to_tensorflow(command, Path(scratch))
        _run([*command, "-shared", SOURCE / "forms.c", SOURCE / "ops.c", *objects, *linking, "-o", built])
        built.replace(path)


def _link_to_tensorflow(command: Sequence[str], scratch: Path) -> list[str | Path]:
    """Give the linker's arguments with which the library finds TensorFlow's C API once it is loaded.

    TensorFlow is not installed while a wheel is built, so on Linux an empty library of the same name stands
    in for it. Loading TensorFlow with RTLD_GLOBAL instead would hand its LLVM to other packages, such as
    Triton, which then abort.
    """
    if sys.platform == "darwin":
        return ["-undefined", "dynamic_lookup"]
    source = scratch / "stub.c"
    source.touch()
    stub = scratch / FRAMEWORK
    _run([*command, "-shared", f"-Wl,-soname,{FRAMEWORK}", source, "-o", stub])
    return ["-Wl,--no-as-needed", stub]


def build(flags: Sequence[str] = ()) -> Path:
    """Compile the library into the package, remove those of earlier sources, and give its path."""
    path = library_path()
    compile_library(path, flags)
    for earlier in set(FOLDER.glob(f"kernels-{platform.machine()}-*.so")) - {path}:
        earlier.unlink(missing_ok=True)
    return path


def _run(command: Sequence[str | Path]) -> None:
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except OSError as error:
        raise BuildError(f"The compiler did not start: {error}") from None
    except subprocess.CalledProcessError as error:
        raise BuildError(f"The compiler failed:\n{error.stderr}") from None


if __name__ == "__main__":
    try:
        build(WARNINGS_AS_ERRORS)
    except BuildError as error:
        sys.exit(str(error))
