"""One stack on one column. `judge_cell` is the one place that decides it, for every output and the gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from torchmatrix.analysis.columns import covers, share_evidence
from torchmatrix.analysis.content import is_same_stack
from torchmatrix.analysis.history import EXPIRED, History, Outcome, as_judged, in_time, without_repeats
from torchmatrix.analysis.other_builds import Differs, held_against
from torchmatrix.analysis.probe_verdict import ProbeVerdict, Ruling, judge_probe
from torchmatrix.analysis.reasons import (
    how_to_clear,
    how_to_finish,
    mostly_skipped,
    why_failed,
    why_missing,
    why_open,
)
from torchmatrix.analysis.requirements import named_probes, predict_cell
from torchmatrix.analysis.unlisted_scripts import how_to_drop
from torchmatrix.model.finding import Finding
from torchmatrix.model.prediction import PredictedState, Prediction
from torchmatrix.model.project import Project
from torchmatrix.model.run import FAILING_STATUSES, REQUIRED_GROUPS, Run, is_own_probe
from torchmatrix.model.set_aside import Unusable
from torchmatrix.model.stack import Stack
from torchmatrix.model.target import GpuSpec

MeasuredState = Literal["pass", "fail", "incomplete"]

_MOST_DOUBTS = 3
_UNANSWERED: tuple[Ruling, ...] = ("cut-off", "uneven", "error")


@dataclass(frozen=True)
class Cell:
    """The state of one stack on one column, with all that it rests on."""

    stack: str
    column: GpuSpec
    state: MeasuredState | PredictedState
    prediction: Prediction
    findings: tuple[Finding, ...] = ()
    # What each probe's results add up to, the result that decides it, and their runs, oldest first.
    verdicts: Mapping[str, ProbeVerdict] = field(default_factory=dict)
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    runs: tuple[Run, ...] = ()
    # The probes that decide the cell; those that fail it; those that have no current result.
    required: frozenset[str] = frozenset()
    failed: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    outside_image: bool = False
    # The newest run and why it no longer counts, where there is no current one.
    stale: tuple[Run, str] | None = None
    # Files that may hold a failure of this cell, and so keep it from being a pass.
    doubts: tuple[Unusable, ...] = ()
    # The parts of the stack that are taken to be as the newest result had them.
    not_checked: tuple[str, ...] = ()
    # It stands for a stack that could not be locked or built.
    unbuilt: bool = False
    # The way out, where a script that the matrix does not list keeps it from being a pass.
    about_unlisted: str = ""

    @property
    def evidence(self) -> Literal["measured", "simulated", "predicted"]:
        """Where the state comes from."""
        if not self.runs:
            return "predicted"
        return "simulated" if self.column.simulated else "measured"

    @property
    def verified(self) -> bool:
        """Whether it passed inside its image, and not in a simulation."""
        return self.state == "pass" and not self.outside_image and not self.column.simulated

    @property
    def serves(self) -> bool:
        """Whether it is measured or expected to work. After an unfinished run, the prediction decides."""
        if self.state in ("pass", "fail") and not self.column.simulated:
            return self.state == "pass"
        return self.prediction.state == "runs" and not self.unbuilt

    @property
    def contradicts_prediction(self) -> bool:
        """Whether it passed where it could not, or failed a basic probe where it should run."""
        if self.column.simulated:
            return False
        if self.state == "pass":
            return self.prediction.state == "cannot"
        return self.prediction.state == "runs" and self.fails_basics

    @property
    def failures(self) -> list[str]:
        """Of the probes that fail the cell, those that ran."""
        return [name for name in self.failed if self.verdicts[name].ruling == "failed"]

    @property
    def has_other_numbers(self) -> bool:
        """Whether it fails only because a recorded value differs from the baseline's."""
        return self.state == "fail" and not self.failed

    @property
    def fails_basics(self) -> bool:
        """Whether a basic probe failed. Scripts and optional features are not: no binary predicts them."""
        return any(name.startswith(REQUIRED_GROUPS) and not is_own_probe(name) for name in self.failures)

    @property
    def is_in_doubt(self) -> bool:
        """Whether a required probe was tried in the image and gave no clear answer, as after a kill."""
        required = [each for name, each in self.verdicts.items() if name in self.required]
        return not self.outside_image and bool(_ruled(required, *_UNANSWERED))

    @property
    def way_out(self) -> str:
        """What to do about a result that no other device's pass will undo."""
        if self.about_unlisted:
            return self.about_unlisted
        if self.failures:
            return how_to_clear(self.outcomes[self.failures[0]].run)
        required = [each for name, each in self.verdicts.items() if name in self.required]
        if cut_off := _ruled(required, "cut-off"):
            return how_to_finish(cut_off[0].outcome.run)
        return ""

    @property
    def flaky(self) -> tuple[str, ...]:
        """The probes that have both passed and failed on one device."""
        return tuple(name for name, verdict in self.verdicts.items() if verdict.flaky)

    @cached_property
    def disputes(self) -> Mapping[str, tuple[Outcome, ...]]:
        """What each device says, for each probe that passes on one and fails or is skipped on another."""
        return {
            name: verdict.by_device
            for name, verdict in self.verdicts.items()
            if verdict.ruling in ("failed", "skipped", "uneven")
            and any(each.result.status == "pass" for each in verdict.by_device)
        }


def judge_cell(project: Project, history: History, column: GpuSpec, differs: Differs | None = None) -> Cell:
    """Decide a cell from the stack's current results, or from the prediction where it has none."""
    project = project.for_stack(history.stack.id)
    prediction = predict_cell(project, history, column)
    doubts = tuple(each for each in project.unusable if _may_concern(each, project, history.stack, column))
    predicted = Cell(
        history.stack.id, column, prediction.state, prediction, prediction.findings, doubts=doubts
    )
    own = history.by_column.get(column)
    if not own:
        return predicted
    current = history.current_runs(column)
    alike = [other for other in history.by_column if share_evidence(column, other)]
    held = held_against(history, alike, named_probes(project, column, project.suite), differs)
    if not current and not any(run.target.column == column for run in held):
        return replace(predicted, stale=(own[-1], history.why_stale(own[-1]) or ""))

    runs = sorted((run for other in alike for run in history.current_runs(other)), key=in_time)
    runs = sorted([*without_repeats(runs), *held], key=in_time)
    cell = _in_image_or_outside(project, history, predicted, runs)
    outlasts_age = cell.state == "fail" or cell.is_in_doubt
    if not outlasts_age and project.not_before and runs[-1].started < project.not_before:
        return replace(predicted, stale=((current or own)[-1], EXPIRED))
    if doubts and cell.state == "pass":
        cell = replace(cell, state="incomplete")
    return replace(
        cell,
        findings=(*cell.findings, *(each.finding for each in doubts[:_MOST_DOUBTS])),
        not_checked=tuple(history.not_checked(column.platform)),
    )


def _may_concern(file: Unusable, project: Project, stack: Stack, column: GpuSpec) -> bool:
    if file.stack is None or file.column is None:
        return True
    if file.stack.id != stack.id and not is_same_stack(stack, file.stack, file.column.platform):
        return False
    # With no fleet, the results say which GPUs must be served, and this one may add to them.
    if not project.fleet or share_evidence(file.column, column):
        return True
    return any(covers(entry.column, file.column) and covers(entry.column, column) for entry in project.fleet)


def _in_image_or_outside(project: Project, history: History, predicted: Cell, runs: Sequence[Run]) -> Cell:
    """Results from inside the image outrank local ones, once they give an answer."""
    inside = [run for run in runs if not history.is_outside_image(run)]
    outside = [run for run in runs if history.is_outside_image(run)]
    in_image = _measured(project, history, predicted, inside) if inside else None
    if in_image and (in_image.state != "incomplete" or not outside):
        return in_image
    local = replace(_measured(project, history, predicted, outside), outside_image=True)
    return in_image if in_image and local.state != "fail" else local


def _measured(project: Project, history: History, predicted: Cell, runs: Sequence[Run]) -> Cell:
    results = _by_probe(project, history, runs)
    named = named_probes(project, predicted.column, results.keys())
    verdicts = {}
    for name, found in results.items():
        if verdict := judge_probe(found, predicted.column, project.not_before, is_named=name in named):
            verdicts[name] = verdict
    outcomes = {name: verdict.outcome for name, verdict in verdicts.items()}
    required = named | {name for name in (*project.suite, *verdicts) if name.startswith(REQUIRED_GROUPS)}
    missing = tuple(sorted(required - verdicts.keys()))
    deciding = [verdict for name, verdict in verdicts.items() if name in required]

    used = {id(outcome.run) for outcome in outcomes.values()} | {id(runs[-1])}
    shown = tuple(run for run in runs if id(run) in used)
    state, findings = _state_of(deciding, missing, outcomes)
    of_runs = [finding for run in reversed(shown) for finding in run.findings]
    if missing and state != "fail":
        findings += why_missing(missing, history, runs[-1])
    return replace(
        predicted,
        state=state,
        findings=tuple(dict.fromkeys([*findings, *of_runs])),
        verdicts=verdicts,
        outcomes=outcomes,
        runs=shown,
        required=frozenset(required),
        failed=tuple(each.outcome.result.id for each in _ruled(deciding, "failed", "skipped")),
        missing=missing,
        about_unlisted=_about_unlisted(project, history, deciding),
    )


def _about_unlisted(project: Project, history: History, required: Sequence[ProbeVerdict]) -> str:
    against = _ruled(required, "failed", "skipped") or _ruled(required, *_UNANSWERED)
    if not project.file or not against or against[0].outcome.result.id in project.suite:
        return ""
    outcome = against[0].outcome
    runs = [run for run in history.runs if share_evidence(run.target.column, outcome.run.target.column)]
    return how_to_drop(outcome.result.id, runs)


def _state_of(
    required: Sequence[ProbeVerdict], missing: Sequence[str], outcomes: Mapping[str, Outcome]
) -> tuple[MeasuredState, list[Finding]]:
    if failed := _ruled(required, "failed", "skipped"):
        return "fail", why_failed(failed, outcomes)
    unanswered = _ruled(required, *_UNANSWERED)
    if unanswered or missing or not required:
        return "incomplete", why_open(unanswered, outcomes)
    passed, skipped = _ruled(required, "passed"), _ruled(required, "unneeded")
    ours = [each for each in skipped if not is_own_probe(each.outcome.result.id)]
    if not passed or len(ours) > len(passed):
        return "incomplete", [mostly_skipped(skipped, len(required))]
    return "pass", []


def _ruled(verdicts: Sequence[ProbeVerdict], *rulings: Ruling) -> list[ProbeVerdict]:
    return [each for each in verdicts if each.ruling in rulings]


def _by_probe(project: Project, history: History, runs: Sequence[Run]) -> dict[str, list[Outcome]]:
    """Each of today's probes in the suite's order, with its results, oldest first."""
    found: dict[str, list[Outcome]] = {name: [] for name in project.suite}
    for run in runs:
        for result in run.probes:
            if history.is_of_todays_probe(result):
                found.setdefault(result.id, []).append(Outcome(as_judged(result), run))
    for name in found.keys() - project.suite.keys():
        found[name] = _of_last_version(found[name])
    return found


def _of_last_version(outcomes: list[Outcome]) -> list[Outcome]:
    """A script from the command line is taken to be as it was when it last passed or failed."""
    ran = [each.result.source for each in outcomes if each.result.status in ("pass", *FAILING_STATUSES)]
    if not ran:
        return outcomes
    return [each for each in outcomes if each.result.source == ran[-1] or each.result.status == "error"]
