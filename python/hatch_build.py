"""Puts the C library, its header and the octane command into the wheel."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GoHook(BuildHookInterface):  # type: ignore[misc,type-arg,unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        repository = Path(self.root).parent
        if not (repository / "go.mod").exists():
            raise RuntimeError("build Octane's wheel from a whole checkout: pip wheel ./python")
        if shutil.which("go") is None:
            raise RuntimeError("building Octane needs Go (https://go.dev/dl) and a C compiler")

        def go_build(package: str, result: Path, *flags: str, cgo: str) -> str:
            command = ["go", "build", "-trimpath", "-ldflags=-s -w", *flags, "-o", str(result)]
            environment = os.environ | {"CGO_ENABLED": cgo}
            subprocess.run([*command, package], cwd=repository, env=environment, check=True)
            return str(result)

        self.scratch = tempfile.TemporaryDirectory()
        scratch = Path(self.scratch.name)
        # An editable install imports from the checkout, so the library has to lie there.
        folder = Path(self.root, "octane") if version == "editable" else scratch
        name = "liboctane" + {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
        library = go_build("./capi", scratch / name, "-buildmode=c-shared", cgo="1")
        if folder == scratch:
            build_data["force_include"][library] = f"octane/{name}"
            build_data["force_include"][str(repository / "capi/octane.h")] = "octane/octane.h"
        else:
            shutil.move(library, folder / name)
        command = "octane.exe" if sys.platform == "win32" else "octane"
        build_data["shared_scripts"][go_build("./cmd/octane", scratch / command, cgo="0")] = command
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
