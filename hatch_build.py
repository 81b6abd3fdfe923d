"""Compile the native kernels whenever a wheel is built, which every kind of install does."""

import runpy
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NATIVE = runpy.run_path(str(Path(__file__).parent / "marl/kernels/native/build.py"))


class NativeKernels(BuildHookInterface):
    """Adds the library to the wheel. Where it cannot be compiled, the package installs without it."""

    def dependencies(self) -> list[str]:
        """Ask for a compiler only where the system has none, because it is a large download."""
        return [] if sys.platform == "win32" or NATIVE["system_compiler"]() else ["ziglang>=0.17"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Compile into the source tree, which is where an editable install looks too."""
        try:
            library = NATIVE["build"]()
        except NATIVE["BuildError"] as error:
            self.app.display_warning(f"The native kernels are left out, so runs will be slower. {error}")
            return
        build_data["artifacts"].append(f"/marl/kernels/native/{library.name}")
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
