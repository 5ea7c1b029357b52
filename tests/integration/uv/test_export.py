"""`export` of stacks that the real uv has locked."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.gate import (
    ONLY_SCRIPTS,
    install_package,
    make_up_the_rest,
    stand_in_environment,
    stored_runs,
)
from tests.support.sbom import valid_components
from torchmatrix.config.load import load_matrix
from torchmatrix.model.run import StackRecord
from torchmatrix.model.target import AMD64
from torchmatrix.project.opening import load_project
from torchmatrix.project.results import store_run
from torchmatrix.suites.listing import list_suites


@pytest.fixture
def export(index, no_docker, matrix_file, torchmatrix):
    def run(stack, folder="out", *options):
        matrix_file(f"stacks: [{{name: one, {stack}}}]")
        return torchmatrix("export", "one", folder, *options)

    return run


def test_an_export_is_small_text_for_any_builder(export):
    assert export("torch: 2.8.0, cudnn: 9.15, packages: numpy, apt: [gcc]")[0] == 0
    dockerfile = Path("out/Dockerfile").read_text()
    assert "ARG BASE=python:3.11-slim-bookworm\n" in dockerfile
    assert "--mount" not in dockerfile
    assert dockerfile.index("extra.txt") < dockerfile.index("--no-install-recommends gcc")
    layers = {file.stem: file.read_text().split()[0] for file in Path("out/requirements").iterdir()}
    assert layers == {
        "cuda": "nvidia-cublas-cu12==12.8.4.1",
        "common": "sympy==1.13",
        "torch": "torch===2.8.0",
        "cudnn": "nvidia-cudnn-cu12==9.15.1.9",
        "extra": "numpy==2.1.0",
    }


def test_an_export_replaces_an_earlier_one_and_nothing_else(export):
    assert export("torch: 2.8.0")[0] == 0
    assert export("torch: 2.9.1")[0] == 0
    Path("Dockerfile").write_text("FROM mine")
    assert export("torch: 2.9.1", ".")[0] == 2
    assert Path("Dockerfile").read_text() == "FROM mine"


@pytest.mark.parametrize("name", ["run/compose.yaml", "sbom.cdx.json", "evidence.md"])
def test_a_file_of_the_users_beside_an_export_is_kept(export, name):
    assert export("torch: 2.8.0")[0] == 0
    Path("out", name).write_text("mine")
    before = Path("out/Dockerfile").read_text()
    code, _, errors = export("torch: 2.9.1")
    assert code == 2
    assert name in errors
    assert Path("out", name).read_text() == "mine"
    assert Path("out/Dockerfile").read_text() == before


def test_an_export_that_never_ran_claims_nothing_and_holds_no_credential(export, index, monkeypatch):
    index.login = "me:hunter2"
    for name, address in index.environment.items():
        monkeypatch.setenv(name, address.replace("://", "://me:hunter2@"))
    stack = "torch: 2.8.0, cuda: 12.6, container: {user: 7, env: {MODE: fast, HF_TOKEN: hunter2}}"
    assert export(stack, "pins", "--pins")[0] == 0
    code, _, errors = export(stack)
    assert code == 0
    assert "one is not verified" in errors
    assert 'ENV MODE="fast"\nUSER 7\n' in Path("out/Dockerfile").read_text()
    assert "pkg:pypi/torch@2.8.0%2Bcu126" in valid_components(Path("out/sbom.cdx.json").read_text())
    evidence = json.loads(Path("out/evidence.json").read_text())
    assert not evidence["verified"]
    assert "only the locked packages" in evidence["not_checked"][-1]
    written = [file for folder in ("out", "pins") for file in Path(folder).rglob("*") if file.is_file()]
    assert [file for file in written if "hunter2" in file.read_text()] == []


def test_an_export_makes_no_script_and_no_suite_stale(index, no_docker, matrix_file, torchmatrix):
    Path("check.py").write_text("print(1)")
    Path("test_a.py").write_text("def test_a(): pass")
    file = matrix_file("stacks: [{name: one, torch: 2.8.0}]\nscripts: [check.py]\ntests: [test_a.py]")

    def own_probes():
        return [probe for probe in list_suites(load_matrix(file)).shared.values() if probe.is_own]

    before = own_probes()
    assert torchmatrix("export", "one", "out")[0] == 0
    assert torchmatrix("export", "one", "out", "--pins")[0] == 0
    assert own_probes() == before
    Path("out/run/mine.py").touch()
    assert [new.source != old.source for new, old in zip(own_probes(), before, strict=True)] == [True, True]


def test_an_export_that_another_stacks_dockerfile_copies_says_so(index, no_docker, matrix_file, torchmatrix):
    Path("Dockerfile").write_text("FROM scratch\nCOPY . /app")
    matrix_file("stacks: [{name: one, torch: 2.8.0}, {name: app, dockerfile: Dockerfile}]")
    assert "The Dockerfile of app copies out" in torchmatrix("export", "one", "out")[2]


def test_no_pins_of_an_earlier_export_are_left_to_install(export):
    assert export("torch: 2.8.0, cuda: 12.6", "out", "--pins")[0] == 0
    assert Path("out/requirements-torch-index.txt").exists()
    assert export("torch: 2.9.1", "out", "--pins")[0] == 0
    assert not Path("out/requirements-torch-index.txt").exists()


def test_pins_never_replace_a_projects_own_requirements(export):
    Path("requirements.txt").write_text("torch==2.8.0")
    assert export("requirements: requirements.txt", ".", "--pins")[0] == 2
    assert Path("requirements.txt").read_text() == "torch==2.8.0"


@pytest.mark.parametrize(
    ("stack", "options", "cause"),
    [
        ("image: example.com/a:1", ["--pins"], "has no pins"),
        ("torch: 2.8.0", ["--pins", "--push=127.0.0.1:1/a:1"], "none to push"),
        (f"interpreter: {sys.executable}", [], "has no image"),
    ],
)
def test_what_cannot_be_exported_is_refused(export, stack, options, cause):
    code, _, errors = export(stack, "out", *options)
    assert code == 2
    assert cause in errors
    assert not Path("out").exists()


def test_an_export_is_held_to_the_baseline_as_it_is_now(index, no_docker, matrix_file, torchmatrix):
    python = stand_in_environment(Path("old").absolute())
    Path("checks").mkdir()
    Path("checks/ours.py").write_text("from torchmatrix_probes import record\nrecord('x', 1)")
    stacks = f"[{{name: old, interpreter: '{python}'}}, {{name: new, torch: 2.8.0}}]"
    matrix_file(f"stacks: {stacks}\nscripts: [checks/ours.py]\nbaseline: old")
    assert torchmatrix("lock")[0] == torchmatrix("run", "--cpu", "--stack=old", *ONLY_SCRIPTS)[0] == 0
    make_up_the_rest("old")
    new = load_project(Path("matrix.yaml")).stacks[1]
    record = StackRecord(new.id, new.digests[AMD64], "sha256:1", content=new.known_content(AMD64))
    on_gpu = next(run for run in stored_runs("old") if run.target.gpu)
    in_docker = replace(on_gpu.target, runner="docker")
    store_run(Path("results"), replace(on_gpu, id="made-up", stack=record, target=in_docker))

    def is_verified():
        assert torchmatrix("export", "new", "out")[0] == 0
        return json.loads(Path("out/evidence.json").read_text())["verified"]

    assert is_verified()
    install_package("old", "another")
    assert not is_verified()
