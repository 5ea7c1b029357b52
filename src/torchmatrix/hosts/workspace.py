"""What `run`, `build` and `export` start from: the matrix locked, and its stacks chosen."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from torchmatrix.building.images import Images
from torchmatrix.hosts.builder import Builder
from torchmatrix.locking.lockfile import read_lock
from torchmatrix.model.errors import TorchmatrixError
from torchmatrix.model.lock import Lock
from torchmatrix.model.matrix import Matrix
from torchmatrix.model.plan import Plan
from torchmatrix.planning.plans import baselines_of, plan_stacks, select, with_content
from torchmatrix.planning.update import platforms_to_lock, update_lock, update_pins, with_parents
from torchmatrix.publish.progress import Progress
from torchmatrix.runners.docker.runner import remove_orphans
from torchmatrix.system.docker.endpoints import open_engine
from torchmatrix.system.docker.engine import Engine
from torchmatrix.system.machine import this_platform
from torchmatrix.system.scratch import clear_abandoned_folders

NO_DOCKER = (
    "There is no Docker socket here, so pinned stacks run in local environments, from the same lock. "
    "Such results say nothing about an image."
)


@dataclass
class Workspace:
    """A matrix with its lock. `plans` has every stack, and `chosen` those that --stack selects."""

    matrix: Matrix
    progress: Progress
    lock: Lock
    plans: list[Plan]
    chosen: list[Plan]
    lock_failures: dict[str, TorchmatrixError] = field(default_factory=dict)
    # This machine's if it has one, else any. It looks up tags.
    engine: Engine | None = None
    # Whether bases are the matrix's own. One from --base is never written to the lock.
    pins_bases: bool = False
    _images: list[Images] = field(default_factory=list)

    @property
    def platform(self) -> str:
        return self.engine.platform if self.engine else this_platform()

    @cached_property
    def builder(self) -> Builder:
        """The builder of the workspace's own engine."""
        return self.builder_on(self.engine)

    def builder_on(self, engine: Engine | None, *, pulls_images: bool = False) -> Builder:
        """Return a new builder on that engine. It sees the pins that are added to the lock later."""
        folder = self.matrix.folder
        if engine is None:
            return Builder(folder, None)
        for_registry = bool(self.matrix.registry)
        images = Images(engine, self.lock, self.plans, folder, self.progress.note, for_registry=for_registry)
        self._images.append(images)
        return Builder(folder, images, pulls_images)

    def check_locked(self, plan: Plan) -> None:
        """Raise the error that kept the stack from being locked, if there was one."""
        if failure := self.lock_failures.get(plan.stack.id):
            raise failure

    def to_build(self, plans: Sequence[Plan]) -> list[Plan]:
        """Return these stacks and those that they are built on, less any that could not be locked."""
        return [plan for plan in with_parents(plans, self.plans) if plan.stack.id not in self.lock_failures]

    def pin_bases(self, plans: Sequence[Plan], platforms: Sequence[str]) -> None:
        """Write the digests of these stacks' base images into the lock."""
        if self.engine and self.pins_bases and plans:
            self.lock = update_pins(
                self.matrix, self.engine, self.to_build(plans), platforms, self.progress.note
            )
            for images in self._images:
                images.lock = self.lock


@contextlib.contextmanager
def open_workspace(
    matrix: Matrix, globs: Sequence[str] | None, base: str | None, progress: Progress
) -> Iterator[Workspace]:
    """Lock the matrix for this machine alone, whatever `hosts:` says."""
    with open_engine() if needs_docker(matrix) else contextlib.nullcontext() as engine:
        if engine:
            remove_orphans(engine)
        elif needs_docker(matrix):
            progress.note(NO_DOCKER)
        platform = engine.platform if engine else this_platform()
        yield locked_workspace(matrix, globs, base, progress, engine, [platform])


def needs_docker(matrix: Matrix) -> bool:
    """Whether any stack runs in Docker, where there is Docker."""
    return any(entry.source.runs_in_docker for entry in matrix.entries)


def locked_workspace(
    matrix: Matrix,
    globs: Sequence[str] | None,
    base: str | None,
    progress: Progress,
    engine: Engine | None,
    platforms: Sequence[str],
    required: Sequence[str] = (),
) -> Workspace:
    """Bring the lock up to date for the chosen stacks, and return the workspace.

    The tags of `required` stacks and their baselines are looked up even if `globs` leaves those stacks out.
    """
    clear_abandoned_folders()
    locked = update_lock(matrix, globs, platforms_to_lock(matrix, platforms), progress.note)
    for note in locked.planning.notes:
        progress.note(note)
    # A tag's digest is the stack's own, so it is needed before it can be known what is left to run.
    needed = select(locked.planning.plans, [*globs, *required] if globs else None)
    if required:
        baselines = baselines_of(select(locked.planning.plans, required), locked.planning.plans, matrix)
        needed += [plan for plan in baselines if plan not in needed]
    tagged = [plan for plan in needed if plan.entry.source.image_name]
    lock = locked.lock
    if engine and tagged and platforms:
        lock = update_pins(matrix, engine, tagged, platforms, progress.note)
    plans = with_content(plan_stacks(_on_base(matrix, base), lock).plans, matrix, lock)
    return Workspace(matrix, progress, lock, plans, select(plans, globs), locked.failures, engine, not base)


def workspace_as_it_is(
    matrix: Matrix, globs: Sequence[str] | None, base: str | None, progress: Progress
) -> Workspace:
    """Return the workspace of the lock as it stands. Nothing is written."""
    lock = read_lock(matrix.lock_file)
    plans = with_content(plan_stacks(_on_base(matrix, base), lock).plans, matrix, lock)
    return Workspace(matrix, progress, lock, plans, select(plans, globs))


def _on_base(matrix: Matrix, base: str | None) -> Matrix:
    if not base:
        return matrix
    entries = (replace(entry, source=entry.source.on_base(base)) for entry in matrix.entries)
    return replace(matrix, entries=tuple(entries))
