"""Conda stacks in real containers: small packages on the tests' own daemon, and conda-forge's torch."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import conda_channel
from tests.support.daemon import SCRIPT
from tests.support.stored import results
from torchmatrix.building.clean import our_tags, remove_images

pytestmark = pytest.mark.slow
ONE = "stacks: [{name: one, conda: environment.yml, base: local}]\n"
VARIABLES = """variables: {LEVEL: 'a "$b" \\ c'}\n"""
CHECK = r"""
import os, torch
assert torch.__file__.startswith(os.environ["CONDA_PREFIX"])
assert os.environ["LEVEL"] == 'a "$b" \\ c'
"""


@pytest.fixture
def channel(daemon, matrix_file):
    conda_channel.fill(daemon.index.root / "conda-forge", real_micromamba=True)
    matrix_file(ONE)
    return {"TORCHMATRIX_CONDA_CHANNEL": f"{daemon.index.url}/conda-forge"}


@pytest.mark.xdist_group("own-daemon")
def test_a_conda_stack_runs_a_probe_in_its_container(daemon, channel):
    Path("environment.yml").write_text(f"dependencies: [pytorch]\n{VARIABLES}")
    Path("check.py").write_text(CHECK)
    code, _, errors = daemon.torchmatrix("run", "--cpu", *SCRIPT, env=channel)
    assert code == 0, errors
    (result,) = results()
    assert [probe["status"] for probe in result["probes"]] == ["pass"]
    assert result["target"]["runner"] == "docker"


@pytest.mark.thorough
@pytest.mark.xdist_group("own-daemon")
def test_an_export_builds_without_torchmatrix_and_is_activated_for_any_user(daemon, channel, builder):
    conda_channel.add_library(Path("own"), "ours", "1.0", "3.11")
    packages = "pytorch, numpy, blas, ./own::ours, {pip: [sympy, numpy==2.1.0]}"
    Path("environment.yml").write_text(f"dependencies: [{packages}]\n{VARIABLES}")
    code, _, errors = daemon.torchmatrix("export", "one", "out", env=channel)
    assert code == 0, errors
    assert not [file for file in Path("out").rglob("*.txt") if "127.0.0.1" in file.read_text()]
    assert "127.0.0.1" not in Path("out/Dockerfile").read_text()
    mirrors = [f"CONDA_MIRRORS=conda-forge={daemon.index.url}/conda-forge", "PIP_INDEX_URL"]
    daemon.docker(
        "build", "--network=host", "--tag=shipped", *(f"--build-arg={each}" for each in mirrors), "out"
    )
    script = f"{CHECK}import numpy, ours, sympy; print(os.environ['BLAS'], hasattr(numpy, 'maker'))"
    options = ["--rm", "--network=none", "--read-only", "--user=4321"]
    assert daemon.docker("run", *options, "shipped", "python", "-c", script) == "activated False"


@pytest.mark.thorough
@pytest.mark.xdist_group("own-daemon")
def test_a_mirrors_login_reaches_the_build_and_not_the_image(daemon, channel, buildkit):
    Path("environment.yml").write_text("dependencies: [pytorch=2.5.1]")
    daemon.index.login = "me:hunter2"
    addresses = {**channel, "PIP_INDEX_URL": f"{daemon.index.url}/simple"}
    env = {name: address.replace("://", "://me:hunter2@") for name, address in addresses.items()}
    code, output, errors = daemon.torchmatrix("build", env=env)
    assert code == 0, errors
    image = output.split()[-1]
    assert "hunter2" not in daemon.docker("history", "--no-trunc", image) + daemon.docker("inspect", image)
    assert (
        daemon.run(
            "docker",
            "run",
            "--rm",
            "--network=none",
            image,
            "grep",
            "-r",
            "hunter2",
            "/opt/torchmatrix",
            "/opt/conda-env/conda-meta",
        ).returncode
        == 1
    )


@pytest.mark.thorough
@pytest.mark.timeout(3000)
@pytest.mark.xdist_group("shipped")
@pytest.mark.parametrize("cuda", ["10.2", "11.0", "11.2"])
def test_conda_forges_builds_of_one_torch_pass_the_suite_and_have_their_own_cuda(
    docker_engine, matrix_file, cuda
):
    matrix_file(f"stacks: [{{name: real, conda: environment.yml, cuda: {cuda}, base: local}}]")
    Path("environment.yml").write_text(
        "channels: [conda-forge]\ndependencies: [pytorch=1.10.0, {pip: [einops]}]"
    )
    command = [sys.executable, "-m", "torchmatrix", "run", "--cpu", "--json", "--require=real"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=2900)
    finally:
        remove_images(docker_engine, [tag for tag in our_tags(docker_engine) if "/real:" in tag])
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["cells"]
    observed = [result["observed"] for result in results() if result.get("observed")]
    assert {each["cuda"] for each in observed} == {cuda}
    # CUDA 11 is the first that can compile for Ampere.
    has_ampere = {"80" in each["gpu_code"]["torch/lib/libtorch_cuda.so"]["sass"] for each in observed}
    assert has_ampere == {cuda != "10.2"}
