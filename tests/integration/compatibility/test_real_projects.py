"""Real projects from the index: those with known faults, and sound ones, which must raise no alarm."""

import pytest

from tests.support.contents import codes, states, verdict
from torchmatrix.binaries.default_base import default_base
from torchmatrix.binaries.packages import read_packages
from torchmatrix.locking.projects import resolve_project
from torchmatrix.model.target import AMD64

pytestmark = [pytest.mark.slow, pytest.mark.thorough]


@pytest.fixture
def checked(tmp_path):
    def check(requirements, *gpus):
        file = tmp_path / "requirements.txt"
        file.write_text("\n".join(requirements.split()))
        resolution = resolve_project(file, python="3.12")
        packages, unread = read_packages(resolution.packages)
        assert not unread
        project = verdict(packages, *gpus, on=default_base(AMD64))
        return {package.name: package for package in project.packages if package.state != "runs"}

    return check


def test_packages_for_another_cuda_than_torchs(checked):
    problems = checked("torch==2.10.0 onnxruntime-gpu==1.32.0 bitsandbytes==0.45.0", "A100", "B200")
    assert problems.keys() == {"onnxruntime-gpu", "bitsandbytes"}
    assert codes(problems["onnxruntime-gpu"].findings) == ["missing-library", "gpu-too-new"]
    assert states(problems["bitsandbytes"]) == ["cannot", "cannot"]


def test_lmdeploy_installs_nccl_for_two_cudas_over_each_other(checked):
    problems = checked("lmdeploy==0.18.0", "A100", "H100")
    found = {name: codes(package.findings) for name, package in problems.items()}
    assert found == {"nvidia-nccl-cu12": ["file-conflict"], "nvidia-nccl-cu13": ["file-conflict"]}


@pytest.mark.parametrize(("version", "gpu"), [("0.11.2", "H100:550"), ("0.18.0", "H200:570")])
def test_vllm_on_a_driver_that_cannot_compile_its_ptx(checked, version, gpu):
    vllm = checked(f"vllm=={version}", gpu, "H100:580")["vllm"]
    assert states(vllm) == ["risky", "runs"]
    assert codes(vllm.findings) == ["driver-too-old"]


@pytest.mark.parametrize(
    "requirements",
    [
        "vllm==0.35.0",
        "torch==2.8.0 torchvision==0.23.0 torchaudio==2.8.0 xformers==0.0.32.post2 torchao==0.13.0 "
        "bitsandbytes==0.51.0 numba==0.68.1",
    ],
)
def test_a_sound_project_raises_no_alarm(checked, requirements):
    assert not checked(requirements, "T4", "A100", "L4", "H100")


@pytest.mark.parametrize("requirements", ["sglang==0.5.23", "torch==2.4.0 xformers==0.0.27.post2"])
def test_a_sound_project_for_newer_gpus_raises_no_alarm(checked, requirements):
    assert not checked(requirements, "A100", "H100")
