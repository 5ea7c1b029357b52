"""Where each engine keeps its images, how much they take there, and staying within a budget."""

import json
import re
import tarfile
from pathlib import Path

import pytest

from tests.support.daemon import SCRIPT
from tests.support.stored import statuses
from torchmatrix.building.names import REPOSITORY
from torchmatrix.model.sizes import parse_size
from torchmatrix.system.docker.image_store import images_folder

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("own-daemon")]


def test_free_space_is_measured_where_the_images_go(daemon):
    info = json.loads(daemon.docker("info", "--format={{json .}}"))
    assert images_folder(info) == daemon.folder / "data"


def test_layers_that_stay_on_the_host_are_not_compressed(daemon, buildkit, matrix_file):
    matrix_file("stacks: [{name: plain, torch: 2.8.0, base: local, packages: [torchvision]}]")
    image = json.loads(daemon.torchmatrix("build", "--json")[1])["stacks"][0]["image"]
    daemon.docker("save", "--output=image.tar", image)
    with tarfile.open("image.tar") as saved:
        top = json.load(saved.extractfile("manifest.json"))[0]["Layers"][-1]
        assert saved.extractfile(top).read(2) != b"\x1f\x8b"


def run_with_room_for_one_stack(daemon, matrix_file, name, torches):
    """Runs two stacks for each torch, and gives the names of their images that are left."""
    matrix_file(f"stacks: [{{name: {name}, cudnn: [bundled, 9.15], torch: {torches}, base: local}}]")
    Path("check.py").write_text("print('ran')")
    assert daemon.torchmatrix("clean")[0] == 0
    daemon.docker("load", "--input", daemon.index.root / "base.tar")
    # The stand-in wheels are tiny. The budget goes by the lock's sizes, so these are made lifelike.
    assert daemon.torchmatrix("lock")[0] == 0
    lock = Path("matrix.lock")
    for package, size in (("nvidia-", 500_000_000), ('torch"', 1_000_000_000)):
        lock.write_text(re.sub(rf'("name": "{package}.*"size": )\d+', rf"\g<1>{size}", lock.read_text()))

    refusal = daemon.torchmatrix("run", "--cpu", *SCRIPT, "--disk-budget=1m")[2]
    largest = parse_size(re.search(r"largest stack needs about (\S+ \w+),", refusal)[1])
    daemon.index.reset()
    code, _, errors = daemon.torchmatrix("run", "--cpu", *SCRIPT, f"--disk-budget={largest * 1.02:.0f}")

    assert code == 0, errors
    assert {status for _, status in statuses()} == {"pass"}
    assert len({stack for stack, _ in statuses()}) == 2 * len(torches)
    names = daemon.docker("images", "--format={{.Repository}}").split()
    return [each for each in names if each.startswith(f"{REPOSITORY}{name}-")]


@pytest.mark.parametrize("daemon_with_index", ["installed"], indirect=True)
def test_under_a_disk_budget_images_go_and_shared_layers_are_built_once(daemon, builder, matrix_file):
    left = run_with_room_for_one_stack(daemon, matrix_file, f"small-{builder}", ["2.9.0", "2.99.0"])
    assert not [name for name in left if "torch2.9.0" in name]
    for package in ("nvidia_cublas", "torch-2.9.0", "torch-2.99.0"):
        assert sum(package in path and path.endswith(".whl") for path in daemon.index.requests) == 1


@pytest.mark.parametrize("daemon_with_index", ["current"], indirect=True)
def test_under_a_disk_budget_containerd_holds_no_layer_twice(daemon, buildkit, matrix_file):
    def cuda_layers():
        cache = json.loads(daemon.docker("system", "df", "--verbose", "--format={{json .BuildCache}}")) or []
        layers = [row for row in cache if row["CacheType"] == "regular"]
        return {row["ID"] for row in layers if row["Description"].endswith("install.sh cuda")}

    of_other_tests = cuda_layers()
    assert len(run_with_room_for_one_stack(daemon, matrix_file, "small", ["2.9.0"])) == 1
    assert len(cuda_layers() - of_other_tests) == 1
