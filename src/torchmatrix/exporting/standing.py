"""What the results say of the stack that is exported, and which image they are of."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchmatrix.analysis.columns import fleet_of, is_in_fleet
from torchmatrix.analysis.gate import row_to_gate, unmet_by
from torchmatrix.analysis.history import Outcome
from torchmatrix.analysis.row import Row
from torchmatrix.model.finding import Finding
from torchmatrix.model.project import Project
from torchmatrix.model.run import FAILING_STATUSES, Run
from torchmatrix.model.stack import Stack
from torchmatrix.model.target import GpuSpec, Target
from torchmatrix.system.docker.engine import Engine


@dataclass(frozen=True)
class Standing:
    row: Row
    # The GPUs that it must serve.
    fleet: Sequence[GpuSpec]

    @staticmethod
    def of(stack: Stack, project: Project, runs: Sequence[Run]) -> "Standing":
        fleet = [entry.column for entry in fleet_of(project, runs)]
        return Standing(row_to_gate(project, stack, runs), fleet)

    @property
    def unmet(self) -> list[Finding]:
        """Why it is not verified on the fleet."""
        return unmet_by(self.row, self.fleet)

    @property
    def current(self) -> list[Run]:
        """Its runs that still count, on real devices, oldest first."""
        return [run for run in self.row.history.all_current_runs() if not run.target.simulated]

    @property
    def on_fleet(self) -> list[Run]:
        """Another build of the same stack may have run on the CPU, or on some other GPU, since these."""
        on_fleet = [run for run in self.current if is_in_fleet(run.target.column, self.fleet)]
        return [run for run in on_fleet if any(result.status == "pass" for result in run.probes)]

    @property
    def passed_on_fleet(self) -> list[Run]:
        """Leave out an image that has failed, though a later build of the same stack has cleared that."""
        required = {name for wanted in self.fleet for name in self.row.deciding_cell(wanted).required}
        newest: dict[tuple[str | None, Target, str], Outcome] = {}
        for run in self.current:
            if is_in_fleet(run.target.column, self.fleet):
                # Neither an error nor a skip clears a failure.
                answers = [each for each in run.probes if each.status not in ("error", "skip")]
                newest |= {(_image_of(run), run.target, each.id): Outcome(each, run) for each in answers}
        failed = {
            image
            for (image, _, name), outcome in newest.items()
            if name in required and (outcome.result.status in FAILING_STATUSES or self.row.differs(outcome))
        }
        return [run for run in self.on_fleet if _image_of(run) not in failed]


def _image_of(run: Run) -> str | None:
    return run.stack.reference or run.stack.image


def tested_image(engine: Engine, runs: Sequence[Run], *, may_pull: bool) -> str | None:
    """Return the id of the runs' newest image that this engine has, or can pull from where the fleet did."""
    for run in reversed(runs):
        if all(result.status == "error" for result in run.probes):
            continue
        if run.stack.image and engine.find_image(run.stack.image):
            return run.stack.image
        if run.stack.reference and run.target.platform == engine.platform:
            if image := engine.find_image(run.stack.reference):
                return str(image["Id"])
            if may_pull:
                return str(engine.pull(run.stack.reference)["Id"])
    return None
