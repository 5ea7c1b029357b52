"""Finds out what each stack is now, before a run decides what is left to do and what counts."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from torchmatrix.hosts.builder import Builder
from torchmatrix.hosts.machine import STACKS_AT_ONCE
from torchmatrix.model.errors import HostError
from torchmatrix.model.plan import Plan
from torchmatrix.planning.plans import baselines_of
from torchmatrix.scheduling.run_setup import RunSetup
from torchmatrix.system.waiting import in_parallel


def recognise_stacks(setup: RunSetup, required: Sequence[Plan]) -> None:
    """Add to the workspace's plans what the hosts can tell of each stack without building it.

    A stack that the run takes and no lock describes is recognised later, once it is built.
    """
    workspace = setup.workspace
    chosen = {plan.stack.id for plan in workspace.chosen}
    gated = {
        plan.stack.id for plan in (*required, *baselines_of(required, workspace.plans, workspace.matrix))
    }

    def recognised(plan: Plan) -> Plan:
        queues = [queue for queue in setup.queues if queue.takes(plan)]
        if queues and plan.stack.id in chosen:
            is_needed = plan.entry.source.pinned is not None
        else:
            is_needed = plan.stack.id in gated
        if not is_needed:
            return plan
        places = [(queue.builder or setup.here, queue.platform) for queue in queues]
        return _as_found_on(list(dict.fromkeys(places)) or [(setup.here, workspace.platform)], plan)

    workspace.plans = in_parallel(recognised, workspace.plans, STACKS_AT_ONCE)
    workspace.chosen = [plan for plan in workspace.plans if plan.stack.id in chosen]


def _as_found_on(places: Sequence[tuple[Builder, str]], plan: Plan) -> Plan:
    stack = plan.stack
    for builder, platform in places:
        # What a host cannot tell stays unknown, and is named.
        with contextlib.suppress(HostError):
            stack = stack.joined_with(builder.identified(plan, platform).stack)
    return replace(plan, stack=stack)
