"""A baseline, together with age, unfinished runs, several devices and builds, data and services."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support import made_up
from tests.support.made_up import START, gpu, probe, run, stack, wanted
from tests.support.recorded import recorded
from torchmatrix.analysis.outlines import superseded
from torchmatrix.analysis.overview import build_overview
from torchmatrix.analysis.project_results import ProjectResults
from torchmatrix.exporting.evidence import Subject, evidence_of
from torchmatrix.exporting.standing import Standing
from torchmatrix.model.container import Container
from torchmatrix.model.run import PytestResult, StackRecord
from torchmatrix.model.stack import Stack
from torchmatrix.model.suite import ProbeInfo
from torchmatrix.model.target import AMD64
from torchmatrix.project.judging import open_own_results
from torchmatrix.project.results import store_run
from torchmatrix.publish.junit import render_junit
from torchmatrix.publish.page import render_page
from torchmatrix.publish.public import for_the_public
from torchmatrix.publish.summary import render_summary
from torchmatrix.publish.terminal import print_overview

OLD, NEW = stack("2.8.0", id="old"), stack("2.9.0", id="new")
A, B, ON_535, H100 = gpu(host="a"), gpu(host="b"), gpu(driver="535.54.03", host="c"), gpu("H100")
SCRIPT, SUITE = "user/model", "pytest/tests"
DIFFER, NOT_COMPARED = ["numbers-differ"], ["numbers-not-compared"]
CHECKOUT = {"dockerfile": "sha256:text", "files": "sha256:files"}
BUILT = Stack("new", "dockerfile", content={AMD64: CHECKOUT}, named=True)


class Team:
    """Its results go through files, so that they are read as the commands read them."""

    def __init__(self, folder):
        self.folder = folder

    def x(self, value, name=SCRIPT, test="", **fields):
        return probe(name, values=recorded(self.folder / "results", {"x": value}, test=test), **fields)

    def judge(self, *runs, stacks=(OLD, NEW), own=None, **fields):
        """Returns why `new` is not verified, having checked that every output says the same."""
        for each in runs:
            store_run(self.folder / "results", each)
        fields = {"fleet": (wanted("A100"),), "baselines": ("old",)} | fields
        project = made_up.project(*stacks, folder=self.folder, **fields)
        own = own or ProbeInfo(SCRIPT, "sha256:today")
        results = open_own_results(replace(project, suite={**project.suite, own.id: own}), pytest.fail)
        self.overview = build_overview(results)
        self.public = build_overview(for_the_public(results))
        self.standing = Standing.of(stacks[1], results.project, results.runs)
        gone = superseded(results.runs, ())
        thinned = ProjectResults(results.project, [each for each in results.runs if each not in gone])
        codes = [each.code for each in self.standing.unmet]
        for overview in (self.overview, self.public, build_overview(thinned)):
            assert [each.code for each in overview.unmet_by(overview.row("new"))] == codes
            assert overview.recommendation.chosen == self.overview.recommendation.chosen
        return codes

    @property
    def evidence(self):
        return evidence_of(Subject("new", None, AMD64), self.standing, Container(), [])


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


def built(on, result, hour, system):
    record = StackRecord("new", "sha256:packages", system, content=CHECKOUT | {"system": system}, named=True)
    return run(NEW, on, result, hour=hour, stack=record)


@pytest.mark.parametrize("baseline_at", [0, 10])
def test_a_difference_on_one_driver_outlasts_max_age(team, baseline_at):
    recent = run(OLD, A, team.x(1.0), hour=10), run(NEW, A, team.x(1.0), hour=10)
    aged = run(OLD, ON_535, team.x(1.0), hour=baseline_at), run(NEW, ON_535, team.x(2.0))
    assert team.judge(*recent, *aged, not_before=START + timedelta(hours=5)) == DIFFER
    assert team.evidence.devices[0].values == {"different": 1}


@pytest.mark.parametrize(("old_at", "new_at"), [(0, 0), (0, 10), (10, 0)])
def test_age_does_not_get_a_stack_that_differs_recommended(team, old_at, new_at):
    runs = run(OLD, A, team.x(1.0), hour=old_at), run(NEW, A, team.x(2.0), hour=new_at)
    assert team.judge(*runs, not_before=START + timedelta(hours=5)) == DIFFER
    assert team.overview.recommendation.stack == "old"
    assert [number.found.state for number in team.overview.numbers] == ["different"]


@pytest.mark.parametrize("status", ["pass", "fail"])
def test_no_pass_rests_on_expired_values_of_the_baseline(team, status):
    runs = run(OLD, A, team.x(1.0, status=status)), run(NEW, A, team.x(1.0), hour=10)
    assert team.judge(*runs, not_before=START + timedelta(hours=5)) == NOT_COMPARED


def test_a_difference_fails_a_run_of_only_some_probes(team):
    assert team.judge(run(OLD, A, probes=(team.x(1.0),)), run(NEW, A, probes=(team.x(2.0),))) == DIFFER
    assert team.overview.recommendation.stack == "old"
    assert 'name="baseline"' in render_junit(team.overview)


def test_a_difference_on_another_gpu_outweighs_a_prediction(team):
    team.judge(run(OLD, H100, team.x(1.0)), run(NEW, H100, team.x(2.0)))
    assert team.overview.recommendation.stack == "old"


@pytest.mark.parametrize(
    ("later", "codes"), [((), DIFFER), (("sha256:first",), []), (("sha256:second",), [])]
)
def test_the_difference_of_another_build_stands_until_its_device_matches(team, later, codes):
    runs = [built(A, team.x(2.0), 1, "sha256:first"), built(B, team.x(1.0), 9, "sha256:second")]
    runs += [built(A, team.x(1.0), 2, system) for system in later]
    assert team.judge(run(OLD, A, team.x(1.0)), *runs, stacks=(OLD, BUILT)) == codes


def test_an_image_whose_values_differed_is_not_the_one_to_push(team):
    def of_image(image, x, hour):
        return run(NEW, A, team.x(x), hour=hour, stack=StackRecord("new", NEW.digests[AMD64], image))

    runs = run(OLD, A, team.x(1.0)), of_image("sha256:bad", 2.0, 1), of_image("sha256:good", 1.0, 2)
    assert team.judge(*runs) == []
    assert [each.stack.image for each in team.standing.passed_on_fleet] == ["sha256:good"]


@pytest.mark.parametrize(("of_old", "codes"), [("new", []), ("old", NOT_COMPARED)])
def test_a_machine_without_the_data_compares_only_values_of_the_same_data(team, of_old, codes):
    runs = [
        run(OLD, A, team.x(1.0, source=f"sha256:today+data:{of_old}")),
        run(NEW, A, team.x(1.0, source="sha256:today+data:new"), hour=1),
    ]
    assert team.judge(*runs, own=ProbeInfo(SCRIPT, "sha256:today+data:unknown")) == codes


@pytest.mark.parametrize(("of_old", "codes"), [("sha256:edited", []), ("sha256:before", NOT_COMPARED)])
def test_a_script_from_the_command_line_is_compared_only_with_the_same_version(team, of_old, codes):
    runs = [
        run(of, A, probe(SCRIPT), team.x(1.0, "user/extra", source=source))
        for of, source in ((OLD, of_old), (NEW, "sha256:edited"))
    ]
    assert team.judge(*runs) == codes


def test_a_baseline_whose_devices_disagree_verifies_nothing(team):
    baseline = run(OLD, A, team.x(1.0)), run(OLD, B, team.x(2.0), hour=1)
    assert team.judge(*baseline, run(NEW, A, team.x(2.0))) == NOT_COMPARED
    assert [number.found.state for number in team.overview.numbers] == ["varies"]


def test_one_failing_device_of_the_baseline_does_not_excuse_missing_values(team):
    baseline = run(OLD, A, team.x(1.0)), run(OLD, B, probe(SCRIPT, "fail"))
    assert team.judge(*baseline, run(NEW, A, probe(SCRIPT))) == NOT_COMPARED


def test_a_value_that_an_earlier_device_lacks_is_missing_in_a_stacks_own_suite(team):
    test, own = "a.py::it", ProbeInfo(SUITE, "sha256:own")
    ran = {"tests": (PytestResult(test, "pass"),)}
    runs = [
        run(OLD, A, team.x(1.0, SUITE, test, **ran)),
        run(NEW, A, probe(SUITE, source=own.source, **ran)),
        run(NEW, B, team.x(1.0, SUITE, test, source=own.source, **ran), hour=1),
    ]
    suites = {"new": {**made_up.suite_of(made_up.PROBES), SUITE: own}}
    assert team.judge(*runs, own=ProbeInfo(SUITE, "sha256:today"), stack_suites=suites) == NOT_COMPARED


def test_what_is_assumed_of_the_baseline_is_named(team):
    old = replace(BUILT, id="old", content={AMD64: {"dockerfile": "sha256:old"}})
    record = StackRecord("old", "sha256:packages", "sha256:image", content=old.content[AMD64])
    assert (
        team.judge(run(OLD, A, team.x(1.0), stack=record), run(NEW, A, team.x(1.0)), stacks=(old, NEW)) == []
    )
    assert team.overview.row("new").cell(A.column).not_checked == ("its baseline (its installed packages)",)
    assert "its baseline (" in " ".join(team.evidence.not_checked)


def test_diff_is_not_offered_for_values_from_two_kinds_of_gpu(team):
    assert team.judge(run(OLD, H100, team.x(1.0)), run(NEW, A, team.x(2.0))) == DIFFER
    assert "torchmatrix diff" not in team.standing.unmet[0].fix


def said_everywhere(team, capsys, sentence):
    said = set()
    for overview in (team.overview, team.public):
        print_overview(overview)
        for text in (capsys.readouterr().out, render_summary(overview), render_page(overview)):
            said.add(sentence in " ".join(text.split()))
    (is_said,) = said
    return is_said


@pytest.mark.parametrize("records", [True, False])
def test_a_pass_with_no_value_compared_gets_a_warning(team, capsys, records):
    others = [replace(stack(id=name), service="serving") for name in ("one", "two")]
    result = team.x(1.0) if records else probe(SCRIPT)
    runs = [run(OLD, A, result), run(NEW, A, result), *(run(each, A, team.x(1.0)) for each in others)]
    assert team.judge(*runs, stacks=(OLD, NEW, *others), baselines=("old", "one")) == []
    assert said_everywhere(team, capsys, "No value of new was compared with the baseline, old") != records


def test_a_baseline_that_is_alone_in_its_service_gets_a_warning(team, capsys):
    runs = run(OLD, A, team.x(1.0)), run(NEW, A, team.x(2.0))
    assert team.judge(*runs, stacks=(replace(OLD, service="serving"), NEW)) == []
    assert said_everywhere(team, capsys, "No stack is held to the baseline old")


def test_the_evidence_says_so_if_a_stacks_own_suite_left_out_all_that_record(team):
    own = ProbeInfo(SUITE, "sha256:own")
    runs = [
        run(OLD, A, team.x(1.0, SUITE, "a.py::it", tests=(PytestResult("a.py::it", "pass"),))),
        run(NEW, A, probe(SUITE, source=own.source, tests=(PytestResult("a.py::other", "pass"),))),
    ]
    suites = {"new": {**made_up.suite_of(made_up.PROBES), SUITE: own}}
    assert team.judge(*runs, own=ProbeInfo(SUITE, "sha256:today"), stack_suites=suites) == []
    assert "no value was recorded to compare" in " ".join(team.evidence.not_checked)
