from dataclasses import replace

import pytest

from tests.support.made_up import CPU, PROBES, gpu, probe, project, run, stack, wanted
from tests.support.recorded import recorded
from torchmatrix.analysis.stack_facts import facts_of
from torchmatrix.exporting.evidence import Subject, evidence_of, passed_as_another_build
from torchmatrix.exporting.evidence_page import evidence_page
from torchmatrix.exporting.standing import Standing
from torchmatrix.model.codec import to_json
from torchmatrix.model.container import Container
from torchmatrix.model.run import PytestResult
from torchmatrix.model.target import AMD64, ARM64
from torchmatrix.publish.facts import fact_lines
from torchmatrix.recorded.store import FolderStore

STACK = stack()
T4 = gpu("T4", "535.54.03", host="secret-host")
SUBJECT = Subject(STACK.id, STACK.digests[AMD64], AMD64, run(STACK, T4).stack.image)
NO_GPU = "Any GPU: the stack, as it is now, has no result from a real one."


def evidence(*runs, fleet=(), subject=SUBJECT, settings=None):
    standing = Standing.of(STACK, project(STACK, fleet=fleet), runs)
    return evidence_of(subject, standing, settings or Container(), [])


def test_a_pass_on_the_fleet_gives_its_gpu_driver_probes_and_date():
    found = evidence(run(STACK, T4, probe("feature/compile", "skip")), fleet=(wanted("T4", "535"),))
    assert found.verified
    assert found.devices[0].probes == dict.fromkeys(PROBES, "pass") | {"feature/compile": "skip"}
    assert found.not_checked == ["Any other GPU model or driver branch, and work on several GPUs at once."]
    page = evidence_page(found)
    assert "**Verified** on T4 (driver 535)." in page
    assert "| T4 (driver 535) | yes | pass (measured) | 535.54.03 | 2026-01-01 |" in page
    assert "- **skip** (1): feature/compile" in page


def test_a_gpu_of_the_fleet_without_a_result_is_named():
    found = evidence(run(STACK, T4), fleet=(wanted("T4"), wanted("B200")))
    assert not found.verified
    assert [(each.evidence, each.verified) for each in found.devices] == [
        ("measured", True),
        ("predicted", False),
    ]
    assert "B200: it has not run there." in found.not_checked
    assert "**Not verified** on B200." in evidence_page(found)


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (run(STACK, CPU), "a run on the CPU says nothing about a GPU"),
        (run(STACK, replace(T4, simulated=True)), "no kernel runs on a simulated GPU"),
        (run(STACK, T4, digest="sha256:old"), "the stack has changed since"),
        (run(STACK, T4, container={"user": "7"}), "it ran under other container settings"),
    ],
)
def test_what_is_no_current_run_on_a_gpu_verifies_nothing(result, reason):
    found = evidence(result, fleet=(wanted("T4"),))
    assert not found.verified
    assert not any(device.verified for device in found.devices)
    assert found.not_checked[0] == NO_GPU
    assert any(reason in gap for gap in found.not_checked)


def test_a_run_outside_docker_says_nothing_about_the_image():
    found = evidence(run(STACK, replace(T4, runner="local")))
    assert not found.verified
    assert "pass (measured), outside its image" in evidence_page(found)


def test_a_failure_is_shown():
    found = evidence(run(STACK, T4, probe("train/lstm", "fail")))
    assert not found.verified
    assert "- **fail** (1): train/lstm" in evidence_page(found)


@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        (replace(SUBJECT, image="sha256:other"), "another build of the same stack ran there"),
        (replace(SUBJECT, platform=ARM64), "this one is for linux/arm64"),
    ],
)
def test_a_result_of_another_image_is_not_passed_off_as_this_ones(subject, reason):
    assert reason in evidence(run(STACK, T4), subject=subject).not_checked[1]


def in_image(name, *changed, hour):
    found = run(STACK, T4, *changed, hour=hour)
    return replace(found, stack=replace(found.stack, image=name))


def test_the_verdict_says_where_it_rests_on_another_build():
    runs = [run(STACK, gpu()), in_image("sha256:other", hour=0)]
    found = evidence(*runs)
    assert found.verified
    assert "On T4 (driver 535.54.03), that rests on another build" in evidence_page(found)
    elsewhere = passed_as_another_build(SUBJECT, Standing.of(STACK, project(STACK), runs))
    assert [each.gpu for each in elsewhere] == [T4.gpu]


@pytest.mark.parametrize("then", ["fail", "error", "skip"])
def test_an_image_that_failed_is_not_pushed_on_the_passes_of_a_later_build(then):
    runs = [
        in_image("sha256:bad", probe("train/lstm", "fail"), hour=0),
        in_image("sha256:bad", probe("train/lstm", then), hour=0.5),
        *(in_image("sha256:good", probe("feature/compile", "fail"), hour=hour) for hour in (1, 2)),
    ]
    standing = Standing.of(STACK, project(STACK), runs)
    assert standing.unmet == []
    assert {each.stack.image for each in standing.passed_on_fleet} == {"sha256:good"}


@pytest.mark.parametrize(("user", "is_said"), [(None, True), ("7", False)])
def test_a_clusters_choice_of_user_is_named(user, is_said):
    found = evidence(run(STACK, replace(T4, runner="kubernetes")), settings=Container(user))
    assert ("not as the image's own user" in found.not_checked[-1]) == is_said


def test_a_suite_is_counted_and_says_that_it_left_the_gpu_unused():
    tests = (PytestResult("a", "pass"), PytestResult("b", "pass"), PytestResult("c", "skip"))
    runs = [run(STACK, T4, probe("pytest/tests", tests=tests, metrics={"used_gpu": False}))]
    standing = Standing.of(STACK, project(STACK, probes=(*PROBES, "pytest/tests")), runs)
    page = evidence_page(evidence_of(SUBJECT, standing, Container(), []))
    assert "Tests of pytest/tests: 2 pass, 1 skip" in page
    assert "pytest/tests passed without using the GPU" in page
    measured = fact_lines(facts_of(standing.row, standing.fleet))["Measured"]
    assert measured.endswith("1 of them yours, with 2 tests; pytest/tests did not use the GPU")


@pytest.mark.parametrize(
    ("values", "baseline_on", "is_verified", "said"),
    [
        ({"x": 1.0}, T4, True, "against the baseline: 1 identical"),
        ({"x": 2.0}, T4, False, "fail (measured): numbers-differ"),
        ({"x": 1.0}, CPU, True, "values were compared with the baseline's on CPU"),
    ],
)
def test_a_stack_is_held_to_its_baseline(tmp_path, values, baseline_on, is_verified, said):
    old = stack("2.7.1", id="old")
    runs = [
        run(old, baseline_on, probe("user/model", values=recorded(tmp_path, {"x": 1.0}, None))),
        run(STACK, T4, probe("user/model", values=recorded(tmp_path, values, None))),
    ]
    judged = project(old, STACK, baselines=("old",), values=FolderStore([tmp_path]))
    found = evidence_of(SUBJECT, Standing.of(STACK, judged, runs), Container(), [])
    assert (found.verified, found.baseline) == (is_verified, "old")
    assert said in evidence_page(found)


def test_no_host_and_no_credential_is_named():
    settings = Container(env={"OPENAI_KEY": "hunter2", "MODE": "fast"})
    found = evidence(run(STACK, T4, probe("train/lstm", "fail", message="hunter2")), settings=settings)
    text = str(to_json(found)) + evidence_page(found)
    assert "hunter2" not in text
    assert "secret-host" not in text
    assert found.container["credentials"] == ["OPENAI_KEY"]


def test_a_name_from_a_result_stays_text():
    page = evidence_page(evidence(run(STACK, replace(T4, gpu="<b>T4 | x\n# y"))))
    assert r"| \<b\>T4 \| x # y (driver 535.54.03) |" in page
