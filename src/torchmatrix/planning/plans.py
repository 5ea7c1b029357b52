"""Joins the matrix with its lock, offline: which stacks there are, and what each is called."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from torchmatrix.analysis.services import service_of
from torchmatrix.kinds.kind import Axes
from torchmatrix.kinds.registry import kind_of
from torchmatrix.locking.content import from_lock, knowing, own_files
from torchmatrix.locking.cudnn import CannotWork
from torchmatrix.model.errors import InputError
from torchmatrix.model.lock import Lock
from torchmatrix.model.matrix import Entry, Matrix
from torchmatrix.model.plan import Plan
from torchmatrix.model.target import PLATFORMS
from torchmatrix.planning.main_packages import locked_packages


@dataclass
class Planning:
    plans: list[Plan] = field(default_factory=list)
    # Why combinations from lists are not among the plans.
    notes: list[str] = field(default_factory=list)
    # Pinned entries that only their lock rules out, and that must therefore stay in it.
    settled: list[Entry] = field(default_factory=list)


def plan_stacks(matrix: Matrix, lock: Lock) -> Planning:
    """Make a plan for each stack of the matrix, or raise one InputError that lists every problem.

    A stack that is not locked yet goes by what the atlas expects it to become.
    """
    planning = Planning()
    problems = []
    for entry in matrix.entries:
        try:
            _plan_entry(planning, entry, matrix, lock)
        except CannotWork as error:
            if entry.varied:
                planning.notes.append(f"Left out ({entry.place}): {error.message}")
            else:
                problems.append(f"{entry.place}: {error}")
    problems += _clashes(planning.plans)
    if problems:
        raise InputError("\n  ".join(problems))
    if not planning.plans:
        raise InputError(
            f"No stack is left in {matrix.file}.", " ".join(planning.notes) or "Check `exclude:`."
        )
    return planning


def select(plans: Sequence[Plan], globs: Sequence[str] | None) -> list[Plan]:
    """Return the plans whose ids match a glob, or all without globs. A glob that matches none is an error."""
    for glob in globs or ():
        if not any(fnmatchcase(plan.stack.id, glob) for plan in plans):
            ids = ", ".join(plan.stack.id for plan in plans)
            raise InputError(f"No stack matches {glob!r}.", f"The stacks are: {ids}.")
    return [plan for plan in plans if not globs or any(fnmatchcase(plan.stack.id, glob) for glob in globs)]


def baselines_of(gated: Sequence[Plan], plans: Sequence[Plan], matrix: Matrix) -> list[Plan]:
    """Return the baselines of these stacks' services, which a verdict on the stacks rests on too."""
    services = {service_of(plan.stack) for plan in gated}
    rivals = [plan for plan in plans if service_of(plan.stack) in services]
    return [plan for plan in rivals if any(fnmatchcase(plan.stack.id, glob) for glob in matrix.baselines)]


def with_content(plans: Sequence[Plan], matrix: Matrix, lock: Lock) -> list[Plan]:
    """Add to each plan its parent, and the parts of its content that need no Docker and no network."""
    by_id = {plan.stack.id: plan for plan in plans}
    described = []
    for plan in plans:
        if parent := plan.entry.source.parent:
            plan = replace(plan, parent=by_id[parent])
        shared = kind_of(plan.entry).content(matrix)
        content = {platform: shared | from_lock(plan, lock, platform) for platform in PLATFORMS}
        stack = replace(plan.stack, content=content, packages=locked_packages(plan))
        described.append(replace(plan, stack=stack, own_files=own_files(matrix)))
    return described


def with_files_as_they_are(plan: Plan, matrix: Matrix) -> Plan:
    """Hash again what the checkout tells of a stack, and keep all else that is known of it."""
    parts = kind_of(plan.entry).content(matrix)
    for platform in PLATFORMS:
        plan = knowing(plan, platform, parts)
    return plan


def _plan_entry(planning: Planning, entry: Entry, matrix: Matrix, lock: Lock) -> None:
    kind = kind_of(entry)
    if _is_excluded(matrix, entry, kind.axes_as_written()):
        return
    locked = lock.find(kind.lock_key(matrix.folder)) if kind.is_lockable else None
    if locked and locked.left_out:
        planning.settled.append(entry)
        raise CannotWork(locked.left_out)
    if _is_excluded(matrix, entry, kind.axes_as_resolved(locked)):
        planning.settled.append(entry)
        return
    stack = kind.identify(entry, matrix.folder, lock, locked)
    # Where `base` varies, the image's name is appended to the entry's.
    named = bool(entry.name) and "base" not in entry.varied
    stack = replace(stack, container=entry.container.record(), named=named, service=entry.service)
    planning.plans.append(Plan(stack, entry, locked))


def _is_excluded(matrix: Matrix, entry: Entry, axes: Axes) -> bool:
    values = {"name": entry.name, **axes}

    def matches(key: str, wanted: str) -> bool:
        value = values.get(key) or ""
        return value == wanted or (key in ("torch", "cudnn") and value.startswith(wanted + "."))

    return any(all(matches(*item) for item in rule.items()) for rule in matrix.exclude)


def _clashes(plans: Sequence[Plan]) -> list[str]:
    first: dict[str, Plan] = {}
    problems = []
    for plan in plans:
        other = first.setdefault(plan.stack.id.lower(), plan)
        if other is not plan:
            problems.append(
                f"{plan.entry.place}: this stack and one at {other.entry.place} would both be called "
                f"{plan.stack.id}. Give one a `name` of its own, or remove it."
            )
    pinned = {plan.stack.id for plan in plans if plan.entry.source.pinned}
    for plan in plans:
        parent = plan.entry.source.parent
        if parent and parent not in pinned:
            problems.append(
                f"{plan.entry.place}: `from` must be the id or name of a pinned stack in this file."
            )
    return problems
