"""Stacks compete only with those of the same service."""

from collections.abc import Iterable

from torchmatrix.analysis.row import Row
from torchmatrix.model.project import Project
from torchmatrix.model.stack import Stack

# The service of a stack that names none, in a matrix where others do.
DEFAULT_SERVICE = "default"


def service_of(stack: Stack) -> str:
    """Return what two stacks must share to be set against each other."""
    return stack.service or DEFAULT_SERVICE


def baseline_for(project: Project, stack: Stack) -> Stack | None:
    """Return the other stack whose recorded values this one must match, if its service has a baseline."""
    if stack.id in project.baselines:
        return None
    baselines = (each for each in project.stacks if each.id in project.baselines)
    return next((each for each in baselines if service_of(each) == service_of(stack)), None)


def by_service(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Group rows by their service, in the order in which the services first appear."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(service_of(row.stack), []).append(row)
    return groups
