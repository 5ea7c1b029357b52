"""What the lab's engines never say or refuse."""

import json
from types import SimpleNamespace

import pytest
from kubernetes.client import ApiException

from torchmatrix.model.container import Container
from torchmatrix.model.errors import HostError, InputError
from torchmatrix.model.hosts import KubernetesHost, SlurmHost
from torchmatrix.model.plan import BuiltStack
from torchmatrix.model.target import Target
from torchmatrix.runners.batch import scope_of
from torchmatrix.runners.job import Job
from torchmatrix.runners.kubernetes import api
from torchmatrix.runners.kubernetes.manifests import job_manifest
from torchmatrix.runners.kubernetes.pools import Pool
from torchmatrix.runners.kubernetes.status import status_of, status_without_pod
from torchmatrix.runners.slurm.runner import SlurmRunner
from torchmatrix.runners.slurm.script import batch_script, sbatch_options


def script_under(**settings):
    job = Job(BuiltStack(), Target(), (), {}, Container(**settings))
    return batch_script("name", "/folder", "/image.sif", job, SlurmHost(name="hpc"))


@pytest.mark.parametrize(
    "settings",
    [
        {"user": "7"},
        {"shm": 1},
        {"tmpfs": ("/tmp:size=1m",)},
        {"read_only": True},
        {"read_only": True, "tmpfs": ("/tmp",)},
    ],
)
def test_slurm_refuses_a_setting_that_it_would_only_pretend_to_apply(settings):
    with pytest.raises(InputError, match="Apptainer cannot apply"):
        script_under(**settings)


def test_slurm_takes_a_read_only_root_whose_writable_folders_it_has_too():
    assert "--scratch=/cache " in script_under(
        read_only=True, tmpfs=("/tmp", "/cache"), env={"HOME": "/tmp/me"}
    )


def test_a_create_is_tried_again_after_a_quota_conflict_but_not_after_a_refusal(monkeypatch):
    monkeypatch.setattr(api, "pause", lambda seconds: None)

    def create(*answers):
        left = list(answers)

        def method(**options):
            if not left:
                return SimpleNamespace(data=b"made", status=201)
            error = ApiException(status=left[0][0])
            error.body = json.dumps({"message": left.pop(0)[1]})
            raise error

        return api._call("create a Job", method, creates=True)

    assert create((409, "Operation cannot be fulfilled on resourcequotas"), (429, "slow down")) == b"made"
    with pytest.raises(HostError, match="Log in to the cluster"):
        create((403, 'User "system:anonymous" cannot create resource "jobs"'))


def test_a_container_that_is_killed_whole_as_under_cgroup_v2_is_out_of_memory():
    killed = {"name": "probes", "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}
    pod = {"metadata": {}, "spec": {"nodeName": "n1"}, "status": {"containerStatuses": [killed]}}
    assert status_of(pod, list).fault.code == "job-out-of-memory"


@pytest.mark.parametrize(
    ("said", "events", "is_hopeless"),
    [
        ("Insufficient nvidia.com/gpu", [], False),
        ("untolerated taint", [], True),
        ("untolerated taint", [{"reason": "TriggeredScaleUp"}], False),
    ],
)
def test_busy_nodes_and_an_autoscaler_are_worth_the_wait(said, events, is_hopeless):
    condition = {"type": "PodScheduled", "reason": "Unschedulable", "message": said}
    status = status_of({"metadata": {}, "spec": {}, "status": {"conditions": [condition]}}, lambda: events)
    assert status.phase == "waiting"
    assert bool(status.fault) == is_hopeless


@pytest.mark.parametrize(
    ("options", "added", "dropped"),
    [
        ({"mem": False}, set(), {"--mem=16384M"}),
        ({"mem": "0", "exclusive": True}, {"--mem=0", "--exclusive"}, {"--mem=16384M"}),
        ({"mem-per-gpu": "8G"}, {"--mem-per-gpu=8G"}, {"--mem=16384M"}),
        ({"cpus-per-gpu": "4"}, {"--cpus-per-gpu=4"}, {"--cpus-per-task=2"}),
        ({"no-requeue": False, "qos": False}, set(), {"--no-requeue"}),
    ],
)
def test_slurms_options_add_replace_and_drop(options, added, dropped):
    job = Job(BuiltStack(), Target(), (), {})
    usual = set(sbatch_options("name", "/folder", job, SlurmHost(name="hpc")))
    chosen = set(sbatch_options("name", "/folder", job, SlurmHost(name="hpc", options=options)))
    assert chosen - usual == added
    assert usual - chosen == dropped


def test_only_slurms_options_that_choose_nodes_make_results_stale():
    def scope(**options):
        login = SimpleNamespace(platform="linux/amd64")
        return SlurmRunner(SlurmHost(name="hpc", options=options), login).cpu_pools()[0].scope

    assert scope() == scope(mem=False) == scope_of(None, None, None)
    assert scope(nodelist="gpu-7") != scope()


def pod_with_tmpfs(mount):
    job = Job(BuiltStack(), Target(), (), {}, Container(tmpfs=(mount,)))
    manifest = job_manifest("name", "run", job, KubernetesHost(name="prod"), Pool(Target(), {}, None), 1)
    return manifest["spec"]["template"]["spec"]


@pytest.mark.parametrize("option", ["noexec", "ro", "mode=700", "size=50%"])
def test_kubernetes_refuses_an_option_of_tmpfs_that_it_would_only_pretend_to_apply(option):
    with pytest.raises(InputError, match=f"cannot apply these options of a `tmpfs`: {option}."):
        pod_with_tmpfs(f"/tmp:rw,{option}")


def test_kubernetes_applies_the_size_of_a_tmpfs():
    volume = pod_with_tmpfs("/tmp:rw,size=1k,exec")["volumes"][-1]
    assert volume["emptyDir"] == {"medium": "Memory", "sizeLimit": "1024"}


def container_under(**settings):
    host, job = KubernetesHost(name="prod", **settings), Job(BuiltStack(), Target(), (), {})
    manifest = job_manifest("name", "run", job, host, Pool(Target(), {}, "nvidia.com/gpu"), 1)
    return manifest["spec"]["template"]["spec"]["containers"][0]


def test_cpus_is_the_limit_as_well_as_the_request():
    resources = container_under(cpus=3.5)["resources"]
    assert resources["limits"] == {"nvidia.com/gpu": "1", "cpu": "3.5"}
    assert resources["requests"]["cpu"] == "3.5"


def test_a_quota_on_memory_names_the_key_that_sets_its_limit():
    said = 'Error creating: pods "a" is forbidden: failed quota: team: must specify limits.memory for: probes'
    assert "`memory:`" in status_without_pod([{"reason": "FailedCreate", "message": said}]).fault.fix


def event(reason, message, second, count=1):
    return {
        "reason": reason,
        "message": message,
        "lastTimestamp": f"2026-01-01T00:00:{second}Z",
        "count": count,
    }


def status_after_pull(*events, reason="ImagePullBackOff"):
    waiting = {
        "name": "probes",
        "state": {"waiting": {"reason": reason, "message": "Back-off pulling image"}},
    }
    pod = {"metadata": {}, "spec": {"nodeName": "n1"}, "status": {"containerStatuses": [waiting]}}
    return status_of(pod, lambda: events)


@pytest.mark.parametrize("cause", ["unexpected EOF", "401 Unauthorized", "content digest: not found"])
def test_one_failed_pull_ends_no_job_and_nothing_counts_against_the_next_try(cause):
    failed = event("Failed", f'Failed to pull image "a": {cause}', 20)
    backing_off = event("Failed", "Error: ImagePullBackOff", 35)
    between = status_after_pull(event("Pulling", 'Pulling image "a"', 10), failed, backing_off)
    assert between.phase == "waiting"
    assert cause in between.fault.message
    again = status_after_pull(event("Pulling", 'Pulling image "a"', 35, count=2), failed, backing_off)
    assert again.phase == "waiting"
    assert again.fault is None


def test_a_second_refusal_or_an_invalid_name_ends_the_job():
    pulled = event("Pulling", 'Pulling image "a"', 35, count=2)
    refused = event("Failed", 'Failed to pull image "a": not found', 35, count=2)
    assert status_after_pull(pulled, refused).phase == "ended"
    assert status_after_pull(reason="InvalidImageName").phase == "ended"
