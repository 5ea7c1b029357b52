"""`torchmatrix run`: lock, build, probe, report."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.analysis.gate import gated_columns, unmet_requirements
from torchmatrix.analysis.history import History
from torchmatrix.analysis.overview import Overview
from torchmatrix.analysis.pools import as_last_seen
from torchmatrix.analysis.services import baseline_for
from torchmatrix.checking.stack_subjects import read_stacks
from torchmatrix.hosts.task import Task
from torchmatrix.hosts.workspace import Workspace
from torchmatrix.model.errors import TorchmatrixError
from torchmatrix.model.finding import Finding
from torchmatrix.model.matrix import Matrix
from torchmatrix.model.plan import Plan
from torchmatrix.model.project import Project
from torchmatrix.model.suite import ProbeInfo, Suites
from torchmatrix.model.target import GpuSpec, Target
from torchmatrix.planning.plans import select, with_files_as_they_are
from torchmatrix.publish.progress import Progress
from torchmatrix.publish.words import taken_on_trust
from torchmatrix.runners.suite import select_probes
from torchmatrix.scheduling.recognition import recognise_stacks
from torchmatrix.scheduling.run_options import RunOptions
from torchmatrix.scheduling.run_setup import RunSetup, set_up_run
from torchmatrix.scheduling.run_state import RunState
from torchmatrix.scheduling.schedule import Schedule
from torchmatrix.scheduling.work_queues import WorkQueue
from torchmatrix.suites.listing import list_suites
from torchmatrix.system.scratch import scratch_folder


@dataclass(frozen=True)
class RunOutcome:
    project: Project
    overview: Overview
    # Faults of Docker, a host, an index or the input, which cost some cells.
    errors: Sequence[TorchmatrixError]
    unmet: Sequence[Finding]


@dataclass(frozen=True)
class Intended:
    """A cell that a run would measure."""

    stack: str
    host: str
    gpu: str | None
    probes: Sequence[str]
    # The Job or batch script, in a cluster.
    submission: str | None


def run_matrix(matrix: Matrix, options: RunOptions, progress: Progress) -> RunOutcome:
    """Measure every chosen cell that has no current result, and write the report."""
    with contextlib.ExitStack() as cleanup:
        suites, probes = _probes(matrix, options, cleanup.enter_context(scratch_folder()))
        setup = cleanup.enter_context(set_up_run(matrix, options, progress))
        required = select(setup.workspace.plans, options.require) if options.require else []
        recognise_stacks(setup, required)
        _read_packages(setup.workspace)
        state = RunState(setup.workspace, suites, probes, options)
        schedule = Schedule(setup, state, options)
        schedule.run()
        # The report and the gate speak of the files as they are when the run ends.
        for plan in list(state.plans.values()):
            state.learn(with_files_as_they_are(plan, matrix))
        overview = state.publish_all()
    unmet = _unmet_requirements(required, _gated_targets(setup, options.cpu), state, progress)
    return RunOutcome(state.project, overview, [*setup.faults, *schedule.errors], unmet)


def dry_run(
    matrix: Matrix, options: RunOptions, progress: Progress
) -> tuple[list[Intended], Sequence[TorchmatrixError]]:
    """Return the cells that a run would measure, and the faults of the hosts.

    The hosts are asked for their GPUs. Nothing is written, built or submitted.
    """
    suites, probes = _probes(matrix, options)
    with set_up_run(matrix, options, progress) as setup:
        recognise_stacks(setup, ())
        state = RunState(setup.workspace, suites, probes, options)
        intended, faults = [], list(setup.faults)
        for queue, plans in state.todo(setup.queues).items():
            for plan in plans:
                try:
                    intended += [_intended(queue, task) for task in state.tasks(queue, plan)]
                except TorchmatrixError as error:
                    faults.append(error)
    return intended, faults


def _read_packages(workspace: Workspace) -> None:
    """The report predicts the GPUs that are not run on from them."""
    name, progress = "packages", workspace.progress
    read_stacks(
        workspace.chosen, workspace.matrix.folder, lambda step: progress.step(name, step), progress.note
    )
    progress.forget(name)


def _gated_targets(setup: RunSetup, with_cpu: bool) -> list[Target]:
    """A CPU that was used only for lack of a GPU does not count for --require."""
    targets: list[Target] = []
    for queue in setup.queues:
        targets += [target for target in queue.targets if target.gpu or with_cpu]
    return targets


def _unmet_requirements(
    required: Sequence[Plan], targets: Sequence[Target], state: RunState, progress: Progress
) -> list[Finding]:
    unmet: list[Finding] = []
    for plan in required:
        stack = state.plans[plan.stack.id].stack
        columns = [as_last_seen(target, stack.id, state.runs).column for target in targets]
        reasons = unmet_requirements(state.project, state.runs, [stack], columns)
        if not reasons:
            for each in filter(None, (stack, baseline_for(state.project, stack))):
                history = History(each, state.project, state.runs)
                _note_what_was_not_checked(history, gated_columns(state.project, columns), progress)
        unmet += reasons
    return unmet


def _note_what_was_not_checked(history: History, columns: Sequence[GpuSpec], progress: Progress) -> None:
    parts = dict.fromkeys(part for column in columns for part in history.not_checked(column.platform))
    if parts:
        progress.note(f"{history.stack.id} was not built in this run. {taken_on_trust(tuple(parts))}")


def _probes(
    matrix: Matrix, options: RunOptions, copy_to: Path | None = None
) -> tuple[Suites, list[ProbeInfo]]:
    """Return all probes, and those that this run asks for."""
    suites = list_suites(matrix, options.scripts, copy_to)
    required = list(matrix.required)
    for gpu in matrix.fleet:
        required += gpu.required
    # Only to refuse a `required:` that matches no probe.
    select_probes(suites.by_any_stack, required)
    return suites, select_probes(suites.by_any_stack, options.probes)


def _intended(queue: WorkQueue, task: Task) -> Intended:
    probes = [probe.id for probe in task.probes]
    return Intended(task.plan.stack.id, task.target.host, task.target.gpu, probes, queue.host.describe(task))
