"""The search for one of the matrix's stacks, whose lock and results count."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchmatrix.analysis.overview import Overview
from torchmatrix.analysis.recommend import Recommendation, recommend
from torchmatrix.checking.stacks import has_packages
from torchmatrix.cuda.versions import numbers
from torchmatrix.model.conda import PYTORCH
from torchmatrix.model.errors import HostError, InputError
from torchmatrix.model.plan import Plan
from torchmatrix.model.step import OnStep
from torchmatrix.model.text import some
from torchmatrix.planning.plans import select
from torchmatrix.upgrading.answer import Candidate, Fit, UnreachedIndex, Upgrade
from torchmatrix.upgrading.as_recommendation import as_recommendation
from torchmatrix.upgrading.measured_failures import failures_of, of_official_builds
from torchmatrix.upgrading.request import Request


def search_upgrade(request: Request, on_step: OnStep) -> Upgrade:
    """Search among wheels, or among conda's packages."""
    # Imported here, since torch alone needs no resolver.
    from torchmatrix.upgrading.conda.upgrade import find_conda_upgrade
    from torchmatrix.upgrading.upgrade import find_upgrade

    return (find_conda_upgrade if request.source.conda_file else find_upgrade)(request, on_step)


def searchable_plans(plans: Sequence[Plan], usual: Recommendation, globs: Sequence[str]) -> list[Plan]:
    """Select the stacks whose packages can be kept: the recommended ones first, and then the newest."""
    if globs:
        named = select(plans, globs)
        found = [plan for plan in named if plan.entry.source.pinned]
        if not found:
            raise InputError(
                f"The matrix does not list the packages of {some([plan.stack.id for plan in named], 5)}.",
                "Name the file that they are installed from, as in `recommend requirements.txt`.",
            )
    else:
        found = list(filter(has_packages, plans))
    return sorted(
        found,
        key=lambda plan: (plan.stack.id in usual.chosen, numbers(plan.stack.torch or "")),
        reverse=True,
    )


def for_stack(
    overview: Overview,
    usual: Recommendation,
    searchable: Sequence[Plan],
    plans: Sequence[Plan],
    on_step: OnStep,
) -> tuple[Recommendation, Upgrade]:
    """Search for the packages of the first of `searchable`, which are stacks of the service of `usual`."""
    plan = searchable[0]
    alike = {each.stack.id: each for each in searchable if _packages_of(each) == _packages_of(plan)}
    as_it_is = usual
    if usual.stack not in alike:
        as_it_is = recommend(
            [row for row in overview.rows if row.id in alike and not row.retired], usual.fleet
        )
    plan = alike.get(as_it_is.stack or "", plan)
    source = plan.entry.source.pinned
    assert source
    # A failure says something about a build only if it was torch's own, or that of these packages.
    unlike = [
        each.stack.id for each in plans if has_packages(each) and _packages_of(each) != _packages_of(plan)
    ]
    rows = [row for row in overview.rows if not row.retired and row.id not in unlike]
    rows = [row for row in rows if row.id in alike] if source.conda_file else of_official_builds(rows)
    failures = failures_of(overview, rows, usual.service)
    present = _as_locked(plan) if as_it_is.stack else None
    try:
        upgrade = search_upgrade(
            Request(plan.stack.id, source, usual.fleet, plan.entry.place, failures, present), on_step
        )
    except HostError as error:
        if as_it_is.stack is None or error.code != "index-failed":
            raise
        unreached = UnreachedIndex("the main index", error.message)
        remark = "No other build could be tried, so this is the best of the matrix's own stacks."
        return as_it_is, Upgrade(plan.stack.id, None, unreached=(unreached,), remarks=(remark,))

    found, remarks = as_recommendation(upgrade, overview), []
    if upgrade.stays:
        # Its results count, and no line has to change.
        found = replace(found, stack=as_it_is.stack, cells=as_it_is.cells, facts=as_it_is.facts)
    elif as_it_is.verified:
        remarks.append(f"{as_it_is.stack} is verified as it is. After the change it has to be run again.")
    if upgrade.edits and (sharing := [each.stack.id for each in plans if _shares_lines(each, plan)]):
        remarks.append(f"These lines may also change {some(sharing, 5)}, which this answer is not for.")
    if rivals := [row.id for row in overview.candidates(usual.service) if row.id in unlike]:
        remarks.append(f"Other packages are in {some(rivals, 5)}. `--stack ID` searches for those.")
    return found, replace(upgrade, remarks=(*upgrade.remarks, *remarks))


def _packages_of(plan: Plan) -> object:
    pinned = plan.entry.source.pinned
    return pinned and (pinned.packages, pinned.project, pinned.conda_file)


def _shares_lines(other: Plan, plan: Plan) -> bool:
    """Whether it comes from the same item of the matrix or the same file, or is built on the stack."""
    if other is plan:
        return False
    if other.entry.place == plan.entry.place or other.entry.source.parent == plan.stack.id:
        return True
    return _file_of(plan) is not None and _file_of(other) == _file_of(plan)


def _file_of(plan: Plan) -> Path | None:
    pinned = plan.entry.source.pinned
    return pinned.project.path if pinned and pinned.project else plan.entry.source.conda_file


def _as_locked(plan: Plan) -> Fit | None:
    locked = plan.locked
    if not locked or not locked.torch:
        return None
    installed: dict[str, str] = {}
    for chosen in locked.platforms.values():
        installed |= {"torch" if each.name == PYTORCH else each.name: each.version for each in chosen.conda}
        installed |= {each.name: each.version for each in chosen.packages}
    return Fit(Candidate(locked.torch, locked.cuda), {}, locked.python, installed=installed)
