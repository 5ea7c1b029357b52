"""What still counts of a checkout's other builds.

Hosts may build one checkout with different packages. Where this machine has not built it, the newest build
is taken for the stack. That is a guess, so it decides which passes count but never sets a failure aside.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace

from torchmatrix.analysis.history import PASSES_TO_CLEAR, History, Outcome, as_judged, in_time
from torchmatrix.analysis.probe_verdict import destination_of, device_of, was_cut_off
from torchmatrix.model.run import FAILING_STATUSES, REQUIRED_GROUPS, Run
from torchmatrix.model.target import GpuSpec

# Whether a result has a value that is different from the baseline's.
Differs = Callable[[Outcome], bool]


def held_against(
    history: History, columns: Sequence[GpuSpec], named: Collection[str], differs: Differs | None = None
) -> list[Run]:
    """Return the runs of other builds that still speak against a pass, each with only the probes that do.

    `columns` are those that share their evidence. `named` are the probes that `required:` names.
    """
    current = {id(run): run for column in columns for run in history.current_runs(column)}
    stale = (run for column in columns for run in history.by_column[column] if id(run) not in current)
    others = list(filter(history.is_of_another_build, stale))
    suspects = _suspects(others, named)
    if differs:
        suspects |= {result.id for run in others for result in run.probes if result.values}
    if not suspects:
        return []
    answers: dict[Hashable, list[Outcome]] = {}
    seen: set[Hashable] = set()
    held = []
    for run in sorted([*current.values(), *others], key=in_time, reverse=True):
        standing = []
        for result in run.probes:
            if result.id not in suspects or not history.is_of_todays_probe(result):
                continue
            outcome = Outcome(as_judged(result), run)
            since = answers.setdefault((destination_of(run.target), run.target.runner, result.id), [])
            # Of a device's like results, the newest is enough.
            kind = (run.target, result.id, outcome.result.status)
            is_new = id(run) not in current and kind not in seen
            if is_new and _stands(outcome, since, result.id in named, differs):
                seen.add(kind)
                standing.append(result)
            if outcome.result.status != "error":
                since.append(outcome)
        if standing:
            held.append(replace(run, probes=tuple(standing)))
    return held[::-1]


def _suspects(runs: Sequence[Run], named: Collection[str]) -> set[str]:
    """The required probes that may stand against a pass. Outlines share `probes`, so few are looked at."""
    found = set()
    for probes in {id(run.probes): run.probes for run in runs}.values():
        for result in probes:
            if result.id in named:
                is_suspect = result.status != "pass"
            else:
                is_suspect = result.status not in ("pass", "skip") and result.id.startswith(REQUIRED_GROUPS)
            if is_suspect:
                found.add(result.id)
    return found


def _stands(outcome: Outcome, since: Sequence[Outcome], is_named: bool, differs: Differs | None) -> bool:
    """`since` are the later answers of the same device or pool, newest first."""
    run, status = outcome.run, outcome.result.status
    if status == "pass":
        # As in the current build, a device's newest values are the ones that count.
        is_newest = not any(each.result.status == "pass" for each in since)
        return bool(is_newest and differs and differs(outcome))
    if status == "skip":
        return is_named and not since
    if status == "error":
        return was_cut_off(outcome) and not since
    since = [each for each in since if each.run.started > run.started]
    newest = next((each for each in since if each.result.status not in FAILING_STATUSES), None)
    if newest and not _is_same_build(newest.run, run):
        # The stack has changed on that very device.
        return False
    passes = {
        each.run.id
        for each in since
        if each.result.status == "pass"
        and device_of(each.run.target) == device_of(run.target)
        and _is_same_build(each.run, run)
    }
    return len(passes) < PASSES_TO_CLEAR


def _is_same_build(one: Run, other: Run) -> bool:
    return one.stack.digest == other.stack.digest and one.stack.content == other.stack.content
