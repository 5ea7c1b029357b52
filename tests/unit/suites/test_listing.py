import os
import shutil
from pathlib import Path

import pytest

from torchmatrix.config.load import load_matrix
from torchmatrix.model.errors import InputError
from torchmatrix.project.opening import load_project
from torchmatrix.suites import project_files
from torchmatrix.suites.data import read_data
from torchmatrix.suites.listing import list_suites

STACK = "stacks: [{name: one, torch: 2.8.0}]\n"


def write(**files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture
def listed(matrix_file):
    write(**{"tests/test_a.py": "def test_a(): pass", "ours/__init__.py": ""})
    return lambda text="tests: [tests]": list_suites(load_matrix(matrix_file(STACK + text))).shared


def test_the_project_travels_without_what_git_ignores_and_without_secrets(listed):
    ignored = [
        "runs/1.pt",
        "ours/big.ckpt",
        ".env",
        ".git/HEAD",
        "run.log",
        "results/a.json",
        "v/pyvenv.cfg",
        "docs/a",
    ]
    kept = ["ours/_version.py", "tests/.hidden/a.txt", "tests/a.log", ".coveragerc", "tests/small.ckpt"]
    write(**dict.fromkeys(ignored + kept, ""))
    write(
        **{".gitignore": "runs/\r\n*.ckpt\r\n_version.py", ".torchmatrixignore": "/docs\n!tests/small.ckpt"}
    )
    os.symlink("..", "ours/loop")
    others = {".gitignore", ".torchmatrixignore", "tests/test_a.py", "ours/__init__.py"}
    assert set(listed()["pytest/tests"].tests.files) == {*kept, *others}


def test_code_settings_and_data_make_a_suite_stale_and_the_folders_name_does_not(listed):
    sources = [listed()["pytest/tests"].source]
    shutil.copytree(".", "../elsewhere")
    assert (
        list_suites(load_matrix(Path("../elsewhere/matrix.yaml"))).shared["pytest/tests"].source == sources[0]
    )
    sources.append(listed("tests: [{path: tests, args: -k a}]")["pytest/tests"].source)
    write(**{"ours/__init__.py": "changed = True"})
    sources.append(listed()["pytest/tests"].source)
    for text in ("one", "two"):
        write(**{"../weights/a.bin": text})
        probes = listed("tests: [tests]\ndata: {weights: ../weights}")
        sources.append(probes["pytest/tests"].source)
        assert [name for name, probe in probes.items() if probe.data] == ["pytest/tests"]
    assert len(set(sources)) == len(sources)


def test_a_run_keeps_the_files_as_they_were_when_it_began(listed, tmp_path):
    listed()
    files = (
        list_suites(load_matrix(Path("matrix.yaml")), copy_to=tmp_path / "copy").shared["pytest/tests"].tests
    )
    write(**{"tests/test_a.py": "edited"})
    assert (files.folder / "tests/test_a.py").read_text() == "def test_a(): pass"


def test_a_stacks_suite_joins_the_matrixs_or_takes_its_place(listed, matrix_file):
    write(**{"serve/pyproject.toml": "", "serve/tests/test_b.py": ""})
    stacks = """stacks:
      - {name: a, torch: 2.8.0}
      - {name: b, torch: 2.9.0, tests: [serve/tests, {path: tests, args: [-x]}]}"""
    project = load_project(matrix_file(f"{stacks}\ntests: tests"))
    suites = {
        stack: {
            name: probe.tests.suite for name, probe in project.for_stack(stack).suite.items() if probe.tests
        }
        for stack in "ab"
    }
    assert {name: suite.args for name, suite in suites["a"].items()} == {"pytest/tests": ()}
    assert suites["b"]["pytest/tests"].args == ("-x",)
    assert (suites["b"]["pytest/serve/tests"].root.name, suites["b"]["pytest/serve/tests"].path) == (
        "serve",
        "tests",
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tests: [test]", "Did you mean tests?"),
        ("tests: [{path: tests, arg: -x}]", "Did you mean `args`?"),
        ("tests: [{path: tests, args: -k 'a}]", "quotation mark"),
        ("tests: [{path: tests, root: ours}]", "not inside ours"),
        ("tests: [{path: tests, timeout: soon}]", "not a length of time"),
        ("tests: [{path: tests, packages: [a.whl]}]", "is a file"),
        ("data: {../up: tests}", "not a name"),
        ("baseline: two", "'two' is not a stack. Name one of one."),
    ],
)
def test_mistakes_are_named(listed, matrix_file, text, words):
    with pytest.raises(InputError) as raised:
        load_project(matrix_file(STACK + text))
    assert words in str(raised.value)


def test_tests_that_are_ignored_or_too_large_are_refused(listed, monkeypatch):
    monkeypatch.setattr(project_files, "MOST_FILES", 1)
    with pytest.raises(InputError, match="exceed the limit"):
        listed()
    write(**{".torchmatrixignore": "tests\nours"})
    with pytest.raises(InputError, match="empty, or ignored"):
        listed()


def test_data_is_known_by_its_content_even_if_size_and_date_stay(tmp_path, monkeypatch):
    monkeypatch.setattr("torchmatrix.suites.data._SETTLED_SECONDS", -1)
    file = tmp_path / "weights/a.bin"
    write(**{str(file): "one"})
    before, dates = read_data("w", file.parent), file.stat()
    assert read_data("w", shutil.copytree(file.parent, tmp_path / "copy")).digest == before.digest
    write(**{str(tmp_path / "new"): "two"})
    os.utime(tmp_path / "new", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    (tmp_path / "new").replace(file)
    assert read_data("w", file.parent).digest != before.digest


def test_a_link_that_leaves_the_data_is_refused(tmp_path):
    write(**{str(tmp_path / "hub/blobs/1"): "weights", str(tmp_path / "hub/snapshot/config"): ""})
    (tmp_path / "hub/snapshot/model").symlink_to("../blobs/1")
    assert read_data("w", tmp_path / "hub").files == 3
    with pytest.raises(InputError, match="which a container would not find"):
        read_data("w", tmp_path / "hub/snapshot")


def test_the_default_service_has_one_baseline_however_it_is_written(matrix_file):
    stacks = "stacks: [{name: one, torch: 2.8.0}, {name: two, torch: 2.9.1, service: default}]\n"
    with pytest.raises(InputError, match="one and two are both the baseline of one service"):
        load_project(matrix_file(stacks + "baseline: [one, two]"))


@pytest.mark.parametrize("data", ["weights", "weights/w.bin"])
def test_data_and_the_matrix_do_not_travel_with_a_script_beside_them(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = f"{STACK}scripts: [check.py]\ndata: {{w: {data}}}\n"
    write(**{"check.py": "print(1)", "helper.py": "", "weights/w.bin": "", "gpu.yaml": text})
    os.truncate("weights/w.bin", 100 << 20)
    probe = list_suites(load_matrix(Path("gpu.yaml"))).shared["user/check"]
    assert probe.files == ("check.py", "helper.py")
