"""Situations that must shut the gate, each beside its sound twin. The GPU results are made up."""

import json
import shutil
import sys
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.gate import install_package, make_up_the_rest, stand_in_environment
from tests.support.made_up import CPU, gpu
from torchmatrix.model.finding import Finding
from torchmatrix.model.run import ProbeResult, Run, StackRecord
from torchmatrix.model.target import AMD64
from torchmatrix.project.opening import load_project
from torchmatrix.project.results import store_run

RELEASE = Path(__file__).parents[2] / "releases" / "0.1.0"
PROBE, SCRIPT = "core/matmul", "user/ours"
A, B = gpu("V100", "535.104.05", "a"), gpu("V100", "535.183.01", "b")
NOW = datetime.now(timezone.utc)


class Team:
    """A matrix whose stack `prod` is gated. `run` itself probes only `other`, which has no torch."""

    def __init__(self, matrix_file, torchmatrix):
        self._matrix_file = matrix_file
        self.torchmatrix = torchmatrix
        shutil.copy(RELEASE / "matrix.lock", "matrix.lock")
        Path("ours.py").write_text("print('checked')")
        self.configure()
        self.project = load_project(Path("matrix.yaml"))

    def configure(self, extra="", fleet="{gpu: V100, driver: 535}"):
        self._matrix_file(f"""
            stacks:
              - {{name: prod, torch: 1.0.1, python: 3.7, base: local}}
              - {{name: other, interpreter: '{sys.executable}'}}
            scripts: [ours.py]
            fleet: [{fleet}]
            {extra}
        """)

    def store(self, target, hours_ago, status="pass", *, probe=PROBE, code=None, **fields):
        """One probe, or with `*` each, ends as `status`. The others pass. Returns the file."""
        findings = (Finding(code, f"It was {code}."),) if code else ()
        results = []
        for name, info in self.project.suite.items():
            result = ProbeResult(name, "pass", source=info.source)
            if probe in (name, "*"):
                result = replace(result, status=status, findings=findings)
            results.append(result)
        stack = self.project.stacks[0]
        run = Run(
            id=f"{target.uuid}-{hours_ago}",
            tool="0",
            started=NOW - timedelta(hours=hours_ago),
            stack=StackRecord(stack.id, stack.digests[AMD64], "sha256:1", content=stack.known_content(AMD64)),
            target=target,
            probes=tuple(results),
        )
        return store_run(Path("results"), replace(run, **fields))

    def gate(self, *options):
        """Returns whether it opens, having checked that every output says the same."""
        only_other = ("--stack=other", f"--probe={SCRIPT}", "--speed=off")
        code, _, self.errors = self.torchmatrix("run", *only_other, "--require=prod", *options)
        assert code in (0, 1), self.errors
        opens = code == 0
        self.data = json.loads(Path("site/matrix.json").read_text())
        self.page = Path("site/index.html").read_text()
        assert self.data["stacks"][0]["verified"] == opens
        assert ('<span class="s pass">verified</span>' in self.page) == opens
        suite = ElementTree.parse("site/junit.xml").find(".//property[@name='stack_verified']")
        assert suite.get("value") == json.dumps(opens)
        assert json.loads(self.torchmatrix("recommend", "--json", *options)[1])["verified"] == opens
        return opens

    @property
    def codes(self):
        return [finding["code"] for finding in self.data["stacks"][0]["unmet"]]


@pytest.fixture
def team(no_docker, matrix_file, torchmatrix):
    return Team(matrix_file, torchmatrix)


class TestAFailureStands:
    @pytest.mark.parametrize("later", ["error", "skip"])
    def test_past_another_hosts_pass_and_its_own_error_or_skip(self, team, later):
        failure = team.store(A, 3, "fail")
        team.store(B, 2)
        team.store(A, 1, later)
        assert not team.gate()
        assert "dismissed: {GPU-0123abcd-a-3: REASON}" in team.errors
        failure.unlink()
        team.store(A, 0.5)
        assert team.gate()

    def test_past_max_age_which_expires_only_passes(self, team):
        failure = team.store(A, 25, "fail")
        team.store(B, 2)
        assert not team.gate("--max-age=24h")
        failure.unlink()
        assert team.gate("--max-age=24h")
        assert not team.gate("--max-age=1h")
        assert team.codes == ["stale-result"]

    def test_past_the_passes_of_the_hosts_other_gpu(self, team):
        team.store(A, 9, "fail")
        for hours in (8, 7):
            team.store(replace(A, uuid="GPU-second"), hours)
        assert not team.gate()
        for hours in (6, 5):
            team.store(A, hours)
        assert team.gate()

    def test_until_its_device_has_passed_twice(self, team):
        for hours in range(3, 12):
            team.store(A, hours, "fail")
        one_pass = team.store(A, 2)
        shutil.copy(one_pass, "results/a copy is no second pass.json")
        assert not team.gate()
        assert team.codes == ["flaky"]
        assert [change["kind"] for change in team.data["changes"]] == ["flaky"]
        team.store(A, 1)
        assert team.gate()
        assert team.data["cells"][0]["flaky"] == [PROBE]

    def test_until_the_stack_changes(self, team):
        team.store(A, 2, "fail", stack=StackRecord("prod", "sha256:before", "sha256:1"))
        team.store(A, 1)
        assert team.gate()

    @pytest.mark.parametrize("elsewhere", [gpu("V100", "550.90.07"), gpu("P100", "535.104.05")])
    def test_only_on_its_model_and_driver_branch(self, team, elsewhere):
        team.store(A, 2)
        team.store(elsewhere, 1, "fail")
        assert team.gate()

    @pytest.mark.parametrize("by", ["id", "file"])
    def test_unless_it_is_dismissed(self, team, by):
        failure = team.store(A, 2, "fail")
        team.store(B, 1)
        names = {"id": json.loads(failure.read_text())["id"], "file": failure}
        team.configure(f"dismissed: {{{names[by]}: the card was <replaced>}}")
        assert team.gate()
        assert "the card was &lt;replaced&gt;" in team.page


class TestWhatCannotBeReadOrDated:
    @pytest.mark.parametrize(
        ("damage", "code"),
        [
            (lambda text: text[:200], "unreadable-result"),
            (lambda text: text.replace('"format": 1', '"format": 2'), "newer-format"),
        ],
        ids=["cut short", "newer"],
    )
    def test_a_file_is_named_with_the_way_out(self, team, damage, code):
        file = team.store(A, 2, "fail")
        team.store(B, 1)
        file.write_text(damage(file.read_text()))
        assert not team.gate()
        assert team.codes == [code]
        assert [each["file"] for each in team.data["unusable"]] == [str(file)]
        way_out = f'dismissed: {{"{file.name}": REASON}}'
        assert way_out in team.errors
        team.configure(way_out)
        assert team.gate()

    def test_results_behind_a_linked_folder(self, team, tmp_path):
        shutil.move(team.store(A, 2, "fail"), tmp_path / "failure.json")
        team.store(B, 1)
        (tmp_path / "host-a").mkdir()
        Path("results/host-a").symlink_to(tmp_path / "host-a")
        assert team.gate()
        shutil.move(tmp_path / "failure.json", tmp_path / "host-a")
        assert not team.gate()
        assert "host-a/failure.json" in team.data["unusable"][0]["finding"]["message"]

    def test_a_pass_from_next_year(self, team):
        team.store(A, -1 / 60)
        assert team.gate()
        future = team.store(A, -365 * 24)
        assert not team.gate()
        assert team.codes == ["misdated-result"]
        team.store(A, 0, "fail")
        assert not team.gate()
        assert f"{future} is dated" in team.errors
        assert "clock" in team.errors


class TestSkips:
    def test_every_probe_is_skipped(self, team):
        team.store(A, 2, "skip", probe="*")
        assert not team.gate()
        assert team.codes == ["mostly-skipped"]
        team.store(A, 1, "skip")
        assert team.gate()

    @pytest.mark.parametrize("required", ["", f"required: [{PROBE}]"])
    @pytest.mark.parametrize("skipped_hours_ago", [3, 1])
    def test_one_host_skips_what_another_passes(self, team, required, skipped_hours_ago):
        team.configure(required)
        team.store(A, skipped_hours_ago, "skip")
        team.store(B, 2)
        assert not team.gate()
        team.store(A, 0.5)
        assert team.gate()

    @pytest.mark.parametrize(("model", "state"), [("T4", "cannot"), ("A100", "runs")])
    def test_a_required_feature_that_the_gpu_lacks_is_foreseen(self, matrix_file, torchmatrix, model, state):
        matrix_file(f"stacks: [{{torch: 2.8.0}}]\nrequired: [feature/bf16]\nfleet: [{{gpu: {model}}}]")
        for command in ("predict", "report"):
            assert json.loads(torchmatrix(command, "--json")[1])["cells"][0]["state"] == state
        assert torchmatrix("recommend")[0] == {"cannot": 1, "runs": 0}[state]


@pytest.mark.parametrize(("status", "code"), [("error", "killed"), ("timeout", "timeout-too-short")])
def test_a_probe_that_was_cut_off_must_run_again_there_but_only_once(team, status, code):
    team.store(A, 3, status, code=code)
    team.store(B, 2)
    assert not team.gate()
    assert team.codes == [code]
    assert team.data["cells"][0]["state"] == "incomplete"
    team.store(A, 1)
    assert team.gate()


@pytest.mark.parametrize(
    ("model", "variant", "device"),
    [
        ("RTX 4090", "RTX 4090 Laptop", {"gpu": "NVIDIA GeForce RTX 4090 Laptop GPU"}),
        ("A100", "A100 MIG 1g.10gb", {"gpu": "NVIDIA A100-SXM4-80GB", "mig": "1g.10gb"}),
    ],
)
def test_a_variant_speaks_only_for_itself(team, model, variant, device):
    whole = gpu(model)
    of_variant = team.store(replace(whole, uuid="GPU-variant", **device), 2)
    team.configure(fleet=f"{{gpu: {model}}}")
    assert not team.gate()
    assert "speaks only for that variant" in team.errors
    team.configure(fleet=f"{{gpu: {variant}}}")
    assert team.gate()
    of_variant.unlink()
    team.store(whole, 1)
    assert not team.gate()


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ({"status": "fail", "probe": SCRIPT}, "fails on CPU"),
        *[
            (
                {"status": "error", "probe": "*", "findings": (Finding(code, "No."),)},
                "could not be locked or built",
            )
            for code in ("build-failed", "lock-failed")
        ],
    ],
)
def test_a_stack_that_is_broken_in_itself_is_not_recommended(team, result, reason):
    team.store(CPU, 4)
    assert team.torchmatrix("recommend")[0] == 0
    team.store(CPU, 3, **result)
    code, output, _ = team.torchmatrix("recommend", "--json")
    assert code == 1
    assert {each["stack"]: each["summary"] for each in json.loads(output)["rejected"]}["prod"] == reason
    for hours in (2, 1):
        team.store(CPU, hours)
    assert team.torchmatrix("recommend")[0] == 0


def test_clean_keeps_an_old_failure_and_what_cannot_be_read(team):
    failure = team.store(A, 99, "fail")
    passes = [team.store(B, hours) for hours in range(1, 6)]
    damaged = Path("results/damaged.json")
    damaged.write_text("{")
    code, output, _ = team.torchmatrix("clean", "--results", "--json")
    assert code == 0
    assert sorted(json.loads(output)["results"]) == sorted(map(str, passes[2:]))
    assert set(Path("results").rglob("*.json")) == {failure, damaged, *passes[:2]}


def test_the_page_says_why_results_of_release_010_no_longer_count(torchmatrix, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "project"))
    code, output, _ = torchmatrix("report", "--json")
    report = json.loads(output)
    assert code == 0
    assert report["unusable"] == []
    assert [cell["stack"] for cell in report["cells"] if cell["stale"]] == ["real", "real", "one-thread"]
    assert "the probes have changed since" in Path("site/index.html").read_text()


def test_a_failed_script_stops_deciding_when_it_leaves_the_matrix(no_docker, matrix_file, torchmatrix):
    python = stand_in_environment(Path("env").absolute())

    def gate(scripts, *options):
        matrix_file(f"stacks: [{{name: prod, interpreter: '{python}'}}]\nscripts: [{scripts}]")
        return torchmatrix("run", "--cpu", "--speed=off", "--require=prod", *options)

    Path("checks").mkdir()
    Path("checks/old.py").write_text("raise SystemExit(1)")
    assert gate("checks/old.py", "--probe=user/*")[0] == 1
    make_up_the_rest("prod")
    assert gate("checks/old.py")[0] == 1
    assert gate("")[0] == 0

    Path("checks/old.py").rename("checks/new.py")
    code, _, errors = gate("checks/new.py", "--probe=core/matmul")
    assert code == 1
    assert "No current result for user/new" in errors
    assert gate("", "--script=checks/new.py")[0] == 1
    code, _, errors = gate("")
    assert code == 1
    assert "user/new is not under `scripts:`" in errors


def test_a_baseline_that_the_run_leaves_out_is_judged_as_it_is_now(no_docker, matrix_file, torchmatrix):
    old, new = (stand_in_environment(Path(name).absolute()) for name in ("old", "new"))
    install_package("old", "first")
    Path("checks").mkdir()
    Path("checks/ours.py").write_text("from torchmatrix_probes import record\nrecord('x', 1)")
    stacks = f"[{{name: old, interpreter: '{old}'}}, {{name: new, interpreter: '{new}'}}]"
    matrix_file(f"stacks: {stacks}\nscripts: [checks/ours.py]\nbaseline: old")
    run = ("run", "--cpu", "--speed=off", "--probe=user/*")
    assert torchmatrix(*run)[0] == 0
    make_up_the_rest("new")
    assert torchmatrix(*run, "--stack=new", "--require=new")[0] == 0

    install_package("old", "second")
    code, _, errors = torchmatrix(*run, "--stack=new", "--require=new")
    assert code == 1
    assert "has no current pass on the baseline" in errors


def test_a_dry_run_says_that_it_is_no_gate(team):
    assert "does not judge --require" in team.torchmatrix("run", "--dry-run", "--require=prod")[2]
