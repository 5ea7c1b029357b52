"""Opens a matrix with its lock and today's probes. Nothing here uses the network."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from torchmatrix.analysis.services import service_of
from torchmatrix.checking.stacks import has_packages, packages_judge
from torchmatrix.config.load import load_matrix
from torchmatrix.locking.lockfile import read_lock
from torchmatrix.model.errors import InputError
from torchmatrix.model.matrix import DEFAULT_FILE, Matrix
from torchmatrix.model.plan import Plan
from torchmatrix.model.project import Project
from torchmatrix.model.suite import Suites
from torchmatrix.planning.plans import plan_stacks, with_content
from torchmatrix.suites.listing import list_suites


def load_project(file: Path) -> Project:
    """Read a matrix and its lock, and list the probes, to judge results against."""
    matrix = load_matrix(file, runs_nothing=True)
    lock = read_lock(matrix.lock_file)
    plans = with_content(plan_stacks(matrix, lock).plans, matrix, lock)
    return project_of(matrix, plans, list_suites(matrix))


def project_or_none(file: Path) -> Project | None:
    """As `load_project`, but return None if no file was named and there is no matrix.yaml."""
    return None if file == DEFAULT_FILE and not file.exists() else load_project(file)


def project_of(matrix: Matrix, plans: Sequence[Plan], suites: Suites) -> Project:
    """Make the project of a matrix that has been read and planned already."""
    stacks, hosts = tuple(plan.stack for plan in plans), tuple(host.name for host in matrix.hosts)
    packages = {plan.stack.id: packages_judge(plan) for plan in plans if has_packages(plan)}
    return Project(
        matrix.file,
        stacks,
        suites.shared,
        matrix.fleet,
        matrix.required,
        hosts,
        matrix.dismissed,
        packages=packages,
        stack_suites={plan.stack.id: suites.of(plan.entry) for plan in plans if plan.entry.tests},
        baselines=_baselines(matrix, plans),
    )


def _baselines(matrix: Matrix, plans: Sequence[Plan]) -> tuple[str, ...]:
    """A stack's id is known only once the matrix is planned."""
    by_service: dict[str, str] = {}
    for glob in matrix.baselines:
        found = [plan.stack for plan in plans if fnmatchcase(plan.stack.id, glob)]
        if len(found) != 1:
            ids = ", ".join(stack.id for stack in found or [plan.stack for plan in plans])
            problem = "matches several stacks" if found else "is not a stack"
            raise InputError(f"{matrix.file}: the baseline {glob!r} {problem}.", f"Name one of {ids}.")
        other = by_service.setdefault(service_of(found[0]), found[0].id)
        if other != found[0].id:
            message = f"{matrix.file}: {other} and {found[0].id} are both the baseline of one service."
            raise InputError(message, "Keep one, or give them different `service:` names.")
    return tuple(by_service.values())
