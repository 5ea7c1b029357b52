"""`run --require`: only a current, measured pass on every GPU that counts will do."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from torchmatrix.analysis.cells import Cell
from torchmatrix.analysis.columns import column_label, is_other_variant
from torchmatrix.analysis.content import fix_for_stale
from torchmatrix.analysis.history import History
from torchmatrix.analysis.row import Row
from torchmatrix.analysis.services import baseline_for
from torchmatrix.model.finding import Finding
from torchmatrix.model.project import Project
from torchmatrix.model.run import Run
from torchmatrix.model.stack import Stack
from torchmatrix.model.target import GpuSpec

_NO_GPU = Finding(
    "no-gpu-result",
    "There is no fleet, and nothing ran on a GPU.",
    "Run on a machine with a GPU, or pass --cpu if a pass on the CPU is what you require.",
)


def unmet_requirements(
    project: Project,
    runs: Sequence[Run],
    stacks: Sequence[Stack],
    columns: Sequence[GpuSpec],
    not_before: datetime | None = None,
) -> list[Finding]:
    """Return a finding for each reason why one of these stacks is not verified.

    `columns` are this run's. They hold the CPU only when the user asked for it.
    """
    project = replace(project, not_before=not_before or project.not_before)
    wanted = gated_columns(project, columns)
    rows = [row_to_gate(project, stack, runs) for stack in stacks]
    return list(dict.fromkeys(finding for row in rows for finding in unmet_by(row, wanted)))


def row_to_gate(project: Project, stack: Stack, runs: Sequence[Run]) -> Row:
    """Return one stack's row, held to the baseline of its service."""
    baseline = baseline_for(project, stack)
    to_match = Row(project, History(baseline, project, runs)) if baseline else None
    return Row(project, History(stack, project, runs), to_match=to_match)


def gated_columns(project: Project, columns: Sequence[GpuSpec]) -> Sequence[GpuSpec]:
    """Return where a pass is required: on the fleet, or else on this run's own devices.

    A run on the CPU alone requires only the CPU.
    """
    only_cpu = bool(columns) and all(column.is_cpu for column in columns)
    return [entry.column for entry in project.fleet] if project.fleet and not only_cpu else columns


def unmet_by(row: Row, wanted: Sequence[GpuSpec]) -> list[Finding]:
    """Say why a stack is not verified on all of these GPUs. The list is empty exactly when it is."""
    if not wanted:
        return [_NO_GPU]
    unmet = []
    for column in wanted:
        cell = row.deciding_cell(column)
        if not cell.verified:
            unmet += [_why_unmet(row, cell, column), *(each.finding for each in cell.doubts)]
    return list(dict.fromkeys(unmet))


def _why_unmet(row: Row, cell: Cell, wanted: GpuSpec) -> Finding:
    gpu = column_label(wanted)
    if wanted.simulated:
        message = f"{cell.stack} cannot be verified on {gpu}, since no kernel runs on a simulated GPU."
        return Finding("simulated-gpu", message, "Run it on a real GPU.")
    if cell.stale:
        message = f"{cell.stack} has only a stale result on {gpu}: {cell.stale[1]}."
        return Finding("stale-result", message, fix_for_stale(cell.stale[1]))
    if not cell.runs:
        return _not_measured(row, cell, wanted)
    if cell.state == "pass":
        return Finding(
            "outside-image",
            f"{cell.stack} passed on {gpu} outside Docker, which says nothing about its image.",
            "Run it on a host with Docker, or require an `interpreter:` stack if you ship no image.",
        )
    cause = cell.findings[0] if cell.findings else Finding("not-run", "No probe ran.", "Run it again.")
    if cell.doubts and cause == cell.doubts[0].finding:
        return cause
    verb = "fails" if cell.state == "fail" else "is incomplete"
    message = f"{cell.stack} {verb} on {column_label(cell.column)}: {cause.message}"
    fix = f"{cause.fix} {cell.way_out}".strip()
    if cell.is_in_doubt and cell.column.driver and not wanted.driver:
        fix += " If that driver is no longer in use, name the one that is under `fleet:`."
    return Finding(cause.code, message, fix.strip(), cause.link)


def _not_measured(row: Row, cell: Cell, wanted: GpuSpec) -> Finding:
    message = f"{cell.stack} has not been run on {column_label(wanted)}; it is only predicted ({cell.state})."
    fix = "Run it there, or copy that host's results/ folder here."
    if other := next((found for found in row.history.by_column if is_other_variant(wanted, found)), None):
        message += f" The result from {other.gpu} speaks only for that variant."
        fix += f" If that is the GPU to serve, write `gpu: {other.gpu}` under `fleet:`."
    return Finding("not-measured", message, fix)
