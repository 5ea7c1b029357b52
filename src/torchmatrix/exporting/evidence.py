"""evidence.json: where an exported stack ran, what passed there, and what nobody checked.

It names no host, and holds no text from a probe, so that it can travel with the image.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone

from torchmatrix import __version__
from torchmatrix.analysis.cells import Cell
from torchmatrix.analysis.columns import column_label, column_order, is_in_fleet
from torchmatrix.analysis.stack_facts import suites_without_gpu
from torchmatrix.exporting.folder import MARK
from torchmatrix.exporting.standing import Standing
from torchmatrix.model.container import DEFAULT_SHM, Container
from torchmatrix.model.run import Run, public_run_id
from torchmatrix.model.target import GpuSpec

_LEFT_OPEN_BY_A_BUILD = (
    "An image that you build from this folder has the same locked packages, but is not the image that ran. "
    "It installs `apt` packages as they are on that day. `export --push` ships the tested image."
)
# Whom a cluster runs the probes as, where the matrix names no user.
_USERS_OF_CLUSTERS = {"kubernetes": "user 65534", "slurm": "the Slurm account"}


@dataclass(frozen=True)
class Subject:
    """What the export is of."""

    stack: str
    digest: str | None
    platform: str
    # The id of the image that the SBOM lists and a push uploads, and the digests that registries know it by.
    image: str | None = None
    image_digests: tuple[str, ...] = ()
    pushed: str | None = None
    has_dockerfile: bool = False

    def was_tested_by(self, run: Run) -> bool:
        """Say whether the run was of this very image."""
        known = {self.image, *self.image_digests}
        pulled_as = (run.stack.reference or "").partition("@")[2]
        return any(name in known for name in (run.stack.image, pulled_as) if name)


@dataclass(frozen=True)
class RunEvidence:
    id: str
    started: datetime
    gpu: str | None
    driver: str | None
    runner: str
    image: str | None
    tool: str


@dataclass(frozen=True)
class DeviceEvidence:
    label: str
    column: GpuSpec
    in_fleet: bool
    # As in a cell of the report.
    evidence: str
    state: str
    # It passed in its image, on a real GPU.
    verified: bool
    outside_image: bool
    # All that decides it ran in the exported image itself, and not in another build of the same stack.
    of_this_image: bool
    # The status of each probe that has a result, and the required ones that have none.
    probes: Mapping[str, str]
    missing: Sequence[str]
    # Of each pytest suite, how many tests have each status.
    tests: Mapping[str, Mapping[str, int]]
    # How many recorded values are in each state, against the baseline's.
    values: Mapping[str, int]
    # The codes of the findings, where it ran and did not pass.
    reasons: Sequence[str]
    runs: Sequence[RunEvidence]


@dataclass(frozen=True)
class Evidence:
    note: str
    tool: str
    exported: datetime
    stack: str
    digest: str | None
    platform: str
    image: str | None
    pushed: str | None
    # On every GPU of the fleet, as `run --require` decides it.
    verified: bool
    # The stack whose recorded values it must match.
    baseline: str | None
    container: Mapping[str, object]
    devices: Sequence[DeviceEvidence]
    not_checked: Sequence[str]


def evidence_of(subject: Subject, standing: Standing, settings: Container, gaps: Sequence[str]) -> Evidence:
    """Gather the evidence for each GPU of the fleet, and for each other device with a current result."""
    row = standing.row
    cells = [(wanted, row.deciding_cell(wanted)) for wanted in standing.fleet]
    for column in sorted(row.history.by_column, key=column_order):
        if not is_in_fleet(column, standing.fleet) and row.cell(column).runs:
            cells.append((column, row.cell(column)))
    not_checked = [_scope(cells)]
    for column, cell in cells:
        not_checked += _left_open(subject, column, cell, settings)
        not_checked += _left_open_by_own_code(standing, column, cell)
    if subject.has_dockerfile:
        not_checked.append(_LEFT_OPEN_BY_A_BUILD)
    return Evidence(
        note=MARK,
        tool=__version__,
        exported=datetime.now(timezone.utc).replace(microsecond=0),
        stack=subject.stack,
        digest=subject.digest,
        platform=subject.platform,
        image=subject.image,
        pushed=subject.pushed,
        verified=not standing.unmet,
        baseline=row.baseline.id if row.baseline else None,
        container=_shown(settings),
        devices=[_device(subject, standing, column, cell) for column, cell in cells],
        not_checked=list(dict.fromkeys([*not_checked, *gaps])),
    )


def passed_as_another_build(subject: Subject, standing: Standing) -> list[GpuSpec]:
    """Return the GPUs of the fleet on which the stack is verified, but not by this image alone."""
    cells = {wanted: standing.row.deciding_cell(wanted) for wanted in standing.fleet}
    return [wanted for wanted, cell in cells.items() if cell.verified and not _is_of(subject, cell)]


def _is_of(subject: Subject, cell: Cell) -> bool:
    return bool(cell.runs) and all(map(subject.was_tested_by, cell.runs))


def _device(subject: Subject, standing: Standing, column: GpuSpec, cell: Cell) -> DeviceEvidence:
    suites = [outcome.result for outcome in cell.outcomes.values() if outcome.result.tests]
    findings = cell.findings if cell.runs and cell.state != "pass" else ()
    return DeviceEvidence(
        label=column_label(column),
        column=column,
        in_fleet=column in standing.fleet,
        evidence=cell.evidence,
        state=cell.state,
        verified=cell.verified and not column.is_cpu,
        outside_image=cell.outside_image,
        of_this_image=_is_of(subject, cell),
        probes={name: outcome.result.status for name, outcome in cell.outcomes.items()},
        missing=cell.missing,
        tests={suite.id: dict(Counter(test.status for test in suite.tests)) for suite in suites},
        values=dict(Counter(number.found.state for number in standing.row.numbers(cell))),
        reasons=list(dict.fromkeys(finding.code for finding in findings)),
        runs=[_run(run) for run in cell.runs],
    )


def _run(run: Run) -> RunEvidence:
    target = run.target
    image = run.stack.image or (run.stack.reference or "").partition("@")[2] or None
    return RunEvidence(
        public_run_id(run.id), run.started, target.column.gpu, target.driver, target.runner, image, run.tool
    )


def _shown(settings: Container) -> dict[str, object]:
    return {
        "user": settings.user,
        "read_only": settings.read_only,
        "tmpfs": settings.tmpfs,
        "shm": settings.shm or DEFAULT_SHM,
        "env": settings.plain_env,
        "credentials": settings.credentials,
    }


def _scope(cells: Sequence[tuple[GpuSpec, Cell]]) -> str:
    if any(cell.evidence == "measured" and not column.is_cpu for column, cell in cells):
        return "Any other GPU model or driver branch, and work on several GPUs at once."
    return "Any GPU: the stack, as it is now, has no result from a real one."


def _left_open(subject: Subject, column: GpuSpec, cell: Cell, settings: Container) -> list[str]:
    label = column_label(column)
    if cell.stale:
        return [f"{label}: its result does not count, since {cell.stale[1]}."]
    if not cell.runs:
        return [f"{label}: it has not run there."]
    reasons = []
    if column.is_cpu:
        reasons.append("a run on the CPU says nothing about a GPU")
    if column.simulated:
        reasons.append("no kernel runs on a simulated GPU")
    if cell.outside_image:
        reasons.append("it ran outside Docker, which says nothing about the image")
    elif column.platform != subject.platform:
        reasons.append(
            f"that is the stack's image for {column.platform}, and this one is for {subject.platform}"
        )
    elif subject.image and not _is_of(subject, cell):
        reasons.append("another build of the same stack ran there, and not only this image")
    runners = {run.target.runner for run in cell.runs}
    if not settings.user:
        reasons += [
            f"it ran as {user}, and not as the image's own user"
            for runner, user in _USERS_OF_CLUSTERS.items()
            if runner in runners
        ]
    if cell.doubts:
        reasons.append("a result file that cannot be read may hold a failure")
    if cell.not_checked:
        reasons.append(f"these may have changed since: {', '.join(cell.not_checked)}")
    return [f"{label}: {reason}." for reason in reasons]


def _left_open_by_own_code(standing: Standing, column: GpuSpec, cell: Cell) -> list[str]:
    reasons = [f"{name} passed without using the GPU" for name in suites_without_gpu(cell)]
    baseline, numbers = standing.row.baseline, standing.row.numbers(cell)
    if baseline and standing.row.passes_uncompared(cell):
        reasons.append(f"no value was recorded to compare with the baseline, {baseline.id}")
    for number in numbers:
        if number.against_column != number.column:
            reasons.append(
                f"values were compared with the baseline's on {column_label(number.against_column)}"
            )
    return [f"{column_label(column)}: {reason}." for reason in reasons]
