"""Builds the workers, the command and the Python package, each at most once in a run."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from .storage import BENCHMARK_DIRECTORY

PROJECT_DIRECTORY = BENCHMARK_DIRECTORY.parent.parent
TARGET_DIRECTORY = Path(
    os.environ.get("CARGO_TARGET_DIR", BENCHMARK_DIRECTORY / "target")
).resolve()


def _run_build(target_name: str, command: list[str | Path], directory: Path) -> None:
    environment = os.environ | {"CARGO_TARGET_DIR": str(TARGET_DIRECTORY)}
    if exit_status := subprocess.call(command, cwd=directory, env=environment):
        sys.exit(f"the build of {target_name} failed with exit status {exit_status}")


@functools.cache
def build_binary(binary_name: str) -> Path:
    """Build `hotelling-worker`, `peer-worker` or the `hotelling` command, and return its path."""
    is_command = binary_name == "hotelling"
    cargo_options = ["--features", "cli"] if is_command else ["--package", binary_name]
    directory = PROJECT_DIRECTORY if is_command else BENCHMARK_DIRECTORY
    _run_build(binary_name, ["cargo", "build", "--release", "--quiet", *cargo_options], directory)
    return TARGET_DIRECTORY / "release" / binary_name


@functools.cache
def install_python_package() -> None:
    """Install `hotelling_pca` from this checkout under `TARGET_DIRECTORY`; add it to `sys.path`."""
    directory = TARGET_DIRECTORY / "python-package"
    pip_options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--upgrade"]
    command: list[str | Path] = [sys.executable, "-m", "pip", "install", *pip_options]
    _run_build("hotelling_pca", [*command, "--target", directory, "."], PROJECT_DIRECTORY)
    sys.path.insert(0, str(directory))
