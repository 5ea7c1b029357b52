"""`explain` joins a log with the wheels behind it: the real uv, and an index on loopback."""

import json

import pytest

from tests.support import index as indexes
from tests.support.compiled_wheels import extension_wheel, torch_wheel
from tests.support.wheels import make_uv

OLD, NEW = "_ZN3c104cuda9SetDeviceEi", "_ZN3c104cuda9SetDeviceEa"
UNDEFINED = f"ImportError: /opt/lib/python3.11/site-packages/xformers/_C.so: undefined symbol: {OLD}"
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"


@pytest.fixture(scope="module")
def index_server(tmp_path_factory):
    root = tmp_path_factory.mktemp("index")
    make_uv(root / "simple")
    torch_wheel(root / "simple", "2.8.0", "12.8", [NEW])
    torch_wheel(root / "simple", "2.7.1", "12.6", [OLD])
    extension_wheel(root / "simple", "xformers", "1.0", OLD)
    extension_wheel(root / "simple", "xformers", "1.1", NEW)
    extension_wheel(root / "simple", "xformers", "0.9", OLD, requires=["torch==2.7.1"])
    extension_wheel(root / "simple", "kernels", "1.0", NEW, sass="75 80")
    extension_wheel(root / "simple", "kernels", "2.0", NEW)
    with indexes.serving(root) as server:
        yield server


@pytest.fixture
def explain(torchmatrix, index, no_docker, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHMATRIX_CACHE", str(tmp_path / "cache"))

    def run(lines, *arguments):
        (tmp_path / "error.log").write_text("\n".join(lines))
        code, out, err = torchmatrix("explain", tmp_path / "error.log", "--json", *arguments)
        assert code == 0, err
        return json.loads(out)

    return run


@pytest.mark.parametrize("version", ["1.0", "0.9"], ids=["takes any torch", "pins another torch"])
def test_a_list_in_the_log_gives_the_package_and_a_version_that_fits(explain, version):
    (finding,) = explain([UNDEFINED, "torch==2.8.0", f"xformers=={version}"])["findings"]
    assert finding["message"].startswith(f"xformers {version}")
    assert (finding["code"], finding["confidence"]) == ("extension-abi", "certain")
    assert "xformers==1.1" in finding["fix"]


@pytest.mark.parametrize("is_beside", [True, False])
def test_a_project_shows_whose_kernel_is_missing(explain, tmp_path, is_beside):
    project = tmp_path if is_beside else tmp_path / "service"
    project.mkdir(exist_ok=True)
    (project / "requirements.txt").write_text("torch==2.8.0\nkernels==1.0\nxformers==1.1\n")
    named = [] if is_beside else ["--project", project]
    (finding,) = explain([NO_KERNEL], "--gpu", "H100", *named)["findings"]
    assert finding["code"] == "gpu-too-new"
    assert "kernels 1.0" in finding["message"]
    assert "kernels==2.0" in finding["fix"]


def test_a_project_with_another_torch_is_not_the_one_that_failed(explain, tmp_path):
    (tmp_path / "requirements.txt").write_text("torch==2.7.1\nxformers==1.1\n")
    answer = explain([UNDEFINED], "--torch", "2.8.0")
    assert "xformers==" not in answer["findings"][0]["fix"]
    assert "is not used" in answer["remarks"][0]


def test_wheels_that_link_are_not_blamed(explain):
    answer = explain([UNDEFINED, "torch==2.8.0", "xformers==1.1"])
    assert "another build may be installed" in answer["remarks"][0]


def test_offline_it_answers_from_the_text_and_from_what_it_has_read(explain, index):
    log = [UNDEFINED, "torch==2.8.0", "xformers==1.0"]
    answer = explain(log, "--offline")
    assert index.requests == []
    assert "xformers 1.0" in answer["findings"][0]["message"]
    assert answer["remarks"][0].endswith("could not be read. xformers has not been resolved yet.")
    online = explain(log)
    index.reset()
    assert explain(log, "--offline") == online
    assert index.requests == []


def test_an_error_that_no_binary_explains_asks_the_index_nothing(explain, index):
    answer = explain(["RuntimeError: CUDA out of memory.", "torch==2.8.0", "xformers==1.0"])
    assert answer["findings"][0]["code"] == "out-of-memory"
    assert index.requests == []
