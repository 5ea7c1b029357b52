from dataclasses import replace

import pytest

from tests.support import made_up
from tests.support.made_up import gpu, probe, run, stack, wanted
from tests.support.recorded import recorded
from torchmatrix.analysis.overview import build_overview
from torchmatrix.analysis.project_results import ProjectResults
from torchmatrix.recorded.store import FolderStore
from torchmatrix.upgrading.measured_failures import failures_of

OLD = replace(stack("2.8.0", id="old"), service="training")
NEW = replace(stack("2.9.0", id="new"), service="training")
SERVE = replace(stack("2.8.0", id="serve"), service="serving")
SHARED, OWN = "user/model", "pytest/training"


@pytest.mark.parametrize(
    ("value", "failing", "services"),
    [
        (1.0, None, []),
        (2.0, None, ["training"]),
        (1.0, OWN, ["training"]),
        (1.0, SHARED, ["training", "serving"]),
    ],
)
def test_only_a_shared_probe_rules_a_build_out_for_another_service(tmp_path, value, failing, services):
    def ran(of, value, failing=None):
        status = {name: "fail" if name == failing else "pass" for name in (SHARED, OWN)}
        values = recorded(tmp_path, {"x": value}, None)
        return run(of, gpu("A100"), probe(SHARED, status[SHARED], values=values), probe(OWN, status[OWN]))

    with_own = made_up.project(probes=(*made_up.PROBES, SHARED, OWN)).suite
    project = made_up.project(
        OLD,
        NEW,
        SERVE,
        probes=(*made_up.PROBES, SHARED),
        stack_suites={"old": with_own, "new": with_own},
        fleet=(wanted("A100"),),
        baselines=("old",),
        values=FolderStore([tmp_path]),
    )
    overview = build_overview(ProjectResults(project, (ran(OLD, 1.0), ran(NEW, value, failing))))
    ruled_out = [name for name in ("training", "serving") if failures_of(overview, overview.rows, name)]
    assert ruled_out == services
