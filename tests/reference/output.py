"""Writes named matrices in the form that the Rust tests read."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike


def write_results(script_path: str, program_version: str, results: Mapping[str, ArrayLike]) -> None:
    """Write `results` to `script_path` with the suffix `.txt`, with round-trip precision."""
    lines = [f"# {program_version}"]
    for name, result in results.items():
        matrix = np.atleast_2d(np.asarray(result, dtype=np.float64))
        entries = " ".join(repr(float(entry)) for entry in matrix.flat)
        lines.append(f"{name}: {matrix.shape[0]} {matrix.shape[1]} {entries}")
    Path(script_path).with_suffix(".txt").write_text("\n".join(lines) + "\n")
