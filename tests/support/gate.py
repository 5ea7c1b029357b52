"""For tests of the gate on stacks with the stand-in torch, which can run scripts and no built-in probe."""

import json
import uuid
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.made_up import gpu
from torchmatrix.model.run import ProbeResult
from torchmatrix.project.results import load_results, store_run
from torchmatrix.runners.suite import list_probes

FLEET = "fleet: [{gpu: V100}]\n"
ONLY_SCRIPTS = ("--probe=user/*", "--speed=off")


def stand_in_environment(folder):
    """Returns its interpreter."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "torch").mkdir()
    (packages / "torch/__init__.py").write_text("from .version import __version__")
    (packages / "torch/version.py").write_text("__version__, cuda = '2.8.0', '12.8'")
    return folder / "bin/python"


def install_package(folder, name):
    """Makes another stack of a stand-in environment."""
    (packages,) = Path(folder).glob("lib/*/site-packages")
    (packages / f"{name}-1.0.dist-info").mkdir()
    (packages / f"{name}-1.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")


def stored_runs(stack):
    runs = load_results([Path("results")], pytest.fail).runs
    return sorted((run for run in runs if run.stack.id == stack), key=lambda run: run.started)


def make_up_the_rest(stack):
    """Copies the stack's newest real result to its own device and to a V100, with every probe passing."""
    real = stored_runs(stack)[-1]
    built_in = [ProbeResult(name, "pass", source=info.source) for name, info in list_probes(()).items()]
    for target in (real.target, replace(gpu("V100"), runner=real.target.runner)):
        made_up = replace(real, id=uuid.uuid4().hex, target=target, probes=(*built_in, *real.probes))
        store_run(Path("results"), made_up)


def on_the_v100(report, stack):
    """The cell, from what `--json` printed."""
    cells = [cell for cell in json.loads(report)["cells"] if cell["stack"] == stack]
    return next(cell for cell in cells if cell["column"]["driver"] == gpu("V100").driver)
