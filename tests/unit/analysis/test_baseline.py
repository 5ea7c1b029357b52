from dataclasses import replace

import pytest

from tests.support import made_up
from tests.support.made_up import gpu, probe, run, stack, wanted
from tests.support.recorded import recorded
from torchmatrix.analysis.baseline import Baseline, held_to_baseline
from torchmatrix.analysis.diff import diff_stacks
from torchmatrix.analysis.gate import unmet_requirements
from torchmatrix.analysis.overview import build_overview
from torchmatrix.analysis.project_results import ProjectResults
from torchmatrix.model.run import PytestResult
from torchmatrix.recorded.store import FolderStore

OLD, NEW = stack("2.8.0", id="old"), stack("2.9.0", id="new")
A100, H100 = gpu("A100"), gpu("H100")
SCRIPT, SUITE = "user/model", "pytest/tests"


@pytest.fixture
def with_values(tmp_path):
    def result(name=SCRIPT, again=None, **values):
        return probe(name, values=recorded(tmp_path, values, again) if values else None)

    return result


@pytest.fixture
def judged(tmp_path):
    def judge(*runs, stacks=(OLD, NEW), baselines=("old",)):
        project = made_up.project(
            *stacks,
            probes=(*made_up.PROBES, SCRIPT, "numbers/seeded"),
            fleet=(wanted("A100"),),
            baselines=baselines,
            values=FolderStore([tmp_path]),
        )
        overview = build_overview(ProjectResults(project, runs))
        unmet = unmet_requirements(project, runs, [stacks[1]], [A100.column])
        assert ("new" in overview.verified_stacks) == (not unmet)
        return overview, [finding.code for finding in unmet]

    return judge


@pytest.mark.parametrize(
    ("old", "new", "state", "codes"),
    [
        ({"x": 1.0}, {"x": 1.0}, "pass", []),
        ({"x": 1.0}, {"x": 1.000001}, "pass", []),
        ({"x": 1.0}, {"x": 1.0, "extra": 2}, "pass", []),
        ({}, {}, "pass", []),
        ({"x": 1.0}, {"x": 1.1}, "fail", ["numbers-differ"]),
        ({"x": 1.0}, {}, "incomplete", ["numbers-not-compared"]),
        ({"x": 1.0}, {"y": 1.0}, "incomplete", ["numbers-not-compared"]),
        ({"x": 1.0}, {"x": 1.0, "again": {"x": 2.0}}, "incomplete", ["numbers-not-compared"]),
        ({"x": 1.0, "again": {"x": 2.0}}, {"x": 1.0}, "incomplete", ["numbers-not-compared"]),
    ],
)
def test_the_cell_the_gate_and_the_recommendation_agree(judged, with_values, old, new, state, codes):
    overview, unmet = judged(run(OLD, A100, with_values(**old)), run(NEW, A100, with_values(**new)))
    assert (overview.row("new").cell(A100.column).state, unmet) == (state, codes)
    assert overview.row("old").cell(A100.column).state == "pass"
    assert overview.recommendation.stack == ("old" if codes else "new")


@pytest.mark.parametrize("values", [{"x": 1.0}, {}])
def test_a_baseline_that_has_not_run_shuts_the_gate(judged, with_values, values):
    assert judged(run(NEW, A100, with_values(**values)))[1] == ["numbers-not-compared"]


def test_a_stale_baseline_is_not_compared_with(judged, with_values):
    stale = run(OLD, A100, with_values(x=1.0), digest="sha256:before")
    assert judged(stale, run(NEW, A100, with_values(x=1.0)))[1] == ["numbers-not-compared"]


def test_a_baseline_that_cannot_run_on_that_gpu_is_matched_on_another(judged, with_values):
    baseline = run(OLD, A100, probe(SCRIPT, "fail")), run(OLD, gpu("V100"), with_values(x=1.0))
    overview, unmet = judged(*baseline, run(NEW, A100, with_values(x=2.0)))
    assert unmet == ["numbers-differ"]
    assert "old on V100" in overview.row("new").cell(A100.column).findings[0].message


def test_a_later_device_does_not_hide_another_ones_values(judged, with_values):
    first, second = (
        run(NEW, A100, with_values(x=2.0)),
        run(NEW, gpu("A100", host="b"), with_values(x=1.0), hour=1),
    )
    assert judged(run(OLD, A100, with_values(x=1.0)), first, second)[1] == ["numbers-differ"]


@pytest.mark.parametrize(("chosen", "is_open"), [("a.py::it", True), ("a.py", True), ("a.py::other", False)])
def test_a_stacks_own_suite_lacks_a_value_only_if_it_chose_the_test(tmp_path, chosen, is_open):
    values = recorded(tmp_path, {"x": 1.0}, test="a.py::it")
    old = run(OLD, A100, probe(SUITE, values=values))
    new = run(NEW, A100, probe(SUITE, tests=(PytestResult(chosen, "skip"),)))
    project = made_up.project(OLD, NEW, probes=(*made_up.PROBES, SUITE))
    reference, cell = (row.cell(A100.column) for row in ProjectResults(project, [old, new]).rows)
    outcome = reference.outcomes[SUITE]
    rewritten = replace(outcome, result=replace(outcome.result, source="other"))
    baseline = Baseline("old", [replace(reference, outcomes={SUITE: rewritten})], [SUITE])
    assert (held_to_baseline(FolderStore([tmp_path]), cell, baseline).state == "incomplete") == is_open


def test_only_a_baseline_of_the_same_service_decides(judged, with_values):
    runs = run(OLD, A100, with_values(x=1.0)), run(NEW, A100, with_values(x=2.0))
    overview, unmet = judged(*runs, baselines=())
    assert (unmet, [number.found.state for number in overview.numbers]) == ([], ["different"])
    overview, unmet = judged(*runs, stacks=(OLD, replace(NEW, service="serving")))
    assert (unmet, overview.numbers) == ([], ())


@pytest.mark.parametrize(("of_old", "of_new"), [("default", None), (None, "default")])
def test_a_stack_without_a_service_shares_the_default_ones_baseline(judged, with_values, of_old, of_new):
    runs = run(OLD, A100, with_values(x=1.0)), run(NEW, A100, with_values(x=2.0))
    overview, unmet = judged(*runs, stacks=(replace(OLD, service=of_old), replace(NEW, service=of_new)))
    assert (unmet, [number.found.state for number in overview.numbers]) == (["numbers-differ"], ["different"])
    assert [answer.stack for answer in overview.recommendation.services] == ["old"]


def test_built_in_values_inform_and_decide_nothing(judged, with_values):
    runs = [
        run(of, A100, probe(SCRIPT), with_values("numbers/seeded", x=x)) for of, x in ((OLD, 1), (NEW, 2))
    ]
    overview, unmet = judged(*runs)
    (diff,) = diff_stacks(overview.row("old"), overview.row("new"), values=overview.project.values)
    assert (unmet, diff.is_regression) == ([], False)
    assert [number.found.state for number in (*overview.numbers, *diff.numbers)] == ["different"] * 2


def test_gpus_of_one_stack_are_compared(judged, with_values):
    overview, _ = judged(run(OLD, A100, with_values(x=1.0)), run(OLD, H100, with_values(x=2.0), hour=1))
    (number,) = overview.numbers
    assert (number.column, number.against_column, number.found.state) == (
        H100.column,
        A100.column,
        "different",
    )


def test_a_stack_against_itself_is_never_different(judged, with_values):
    before, after = (judged(run(NEW, A100, with_values(x=x)), baselines=())[0] for x in (1.0, 2.0))
    (diff,) = diff_stacks(before.row("new"), after.row("new"), values=after.project.values)
    assert [number.found.state for number in diff.numbers] == ["varies"]
    assert not diff.is_regression


def test_diff_lists_the_tests_that_broke_in_a_suite_that_already_failed():
    def suite(**statuses):
        tests = [PytestResult(name.replace("_", ".py::"), status) for name, status in statuses.items()]
        return probe("pytest/tests", "fail", tests=tuple(tests))

    old = suite(a_1="fail", a_2="pass", a_3="pass", a_4="fail", b_1="pass")
    new = suite(a_1="fail", a_2="crash", a_3="skip", a_4="pass")
    new = replace(new, tests=(*new.tests, PytestResult("b.py", "fail", collection=True)))
    project = made_up.project(OLD, NEW, probes=(*made_up.PROBES, "pytest/tests"))
    (diff,) = diff_stacks(*ProjectResults(project, [run(OLD, A100, old), run(NEW, A100, new)]).rows)
    assert diff.is_regression
    assert [(change.kind, change.test) for change in diff.changes] == [
        ("broke", "a.py::2"),
        ("broke", "b.py::1"),
        ("failing", "b.py"),
        ("untested", "a.py::3"),
        ("fixed", "a.py::4"),
    ]
