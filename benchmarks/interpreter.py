"""Runs a benchmark's inner part with an interpreter that has torch."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def find_python(given: str | None) -> Path:
    """Return the interpreter that was named, or else that of the shipped matrix's torch 2.8.0."""
    if not given:
        # Here, so that a named interpreter works where torchmatrix's own dependencies are missing.
        from benchmarks.tools import torch_python

        return torch_python("2.8.0")
    python = Path(given)
    if not python.exists():
        raise SystemExit(f"{python} does not exist. Name an interpreter that has torch.")
    return python


def run_inside(python: Path, name: str, *arguments: str) -> list[Any]:
    """The lines of JSON that benchmarks/inside/NAME.py prints."""
    command = [str(python), str(ROOT / "benchmarks" / "inside" / f"{name}.py"), *arguments]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT / "probes"), str(ROOT)])}
    done = subprocess.run(
        command, env=environment, check=True, stdout=subprocess.PIPE, text=True, timeout=1800
    )
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
