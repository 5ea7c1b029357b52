"""The Job and the ConfigMaps of one run. They meet the restricted pod security profile."""

import base64
import re
from collections.abc import Mapping, Sequence

from torchmatrix.model.container import DEFAULT_SHM, Container
from torchmatrix.model.errors import InputError
from torchmatrix.model.hosts import KubernetesHost
from torchmatrix.model.sizes import parse_size
from torchmatrix.runners.job import Job
from torchmatrix.runners.kubernetes.api import Object
from torchmatrix.runners.kubernetes.pools import Pool
from torchmatrix.runners.owners import OWNER_LABEL, this_process
from torchmatrix.runners.payload import PACKED, PAYLOAD, relay_command

OURS = {"app.kubernetes.io/managed-by": "torchmatrix"}
RUN_LABEL = "io.torchmatrix.run"
JOB_LABEL = "io.torchmatrix.job"
CONTAINER = "probes"
_NOBODY = 65534
_HOME = "/.torchmatrix-home"
_USUAL_MEMORY = 8 * 1024**3
_KEPT_SECONDS = 3600
_OF_EVERY_VOLUME = ("rw", "exec")


def job_manifest(name: str, run: str, job: Job, host: KubernetesHost, pool: Pool, parts: int) -> Object:
    """Return the Job. `run` labels all Jobs of this run, and `parts` counts its ConfigMaps."""
    job.refuse_data("a Kubernetes pod cannot mount this machine's files")
    if lost := options_without_effect(job.container):
        raise InputError(
            f"Kubernetes cannot apply these options of a `tmpfs`: {', '.join(lost)}.",
            "Give it only a size, as in /tmp:size=1g, or run the stack on another host with --host.",
            code="setting-unsupported",
        )
    labels = {**host.labels, **OURS, RUN_LABEL: run, JOB_LABEL: name}
    volumes = _volumes(job.container, [_part_name(name, number) for number in range(parts)])
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 10,
        "nodeSelector": {**host.selector, **pool.selector},
        "affinity": _affinity(pool),
        "tolerations": [{"key": key, "operator": "Exists"} for key in ("nvidia.com/gpu", *host.tolerate)],
        "runtimeClassName": host.runtime_class,
        "imagePullSecrets": [{"name": secret} for secret in host.pull_secrets],
        "securityContext": {
            "runAsNonRoot": True,
            **_user(job.container),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [_container(job, host, pool, list(volumes))],
        "volumes": [{"name": f"v{number}", **source} for number, source in enumerate(volumes.values())],
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "labels": labels,
            "annotations": {OWNER_LABEL: this_process(), "io.torchmatrix.stack": job.title},
        },
        "spec": {
            "backoffLimit": 0,
            # Only for a Job that nobody follows any more: it counts queueing, and deletes the pod's log.
            "activeDeadlineSeconds": host.queue_timeout + host.time + 600,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {
                # A service mesh's sidecar would keep the pod alive, and an autoscaler would evict it.
                "metadata": {
                    "labels": labels,
                    "annotations": {
                        "sidecar.istio.io/inject": "false",
                        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                        "karpenter.sh/do-not-disrupt": "true",
                    },
                },
                "spec": {key: value for key, value in pod.items() if value not in (None, [])},
            },
        },
    }


def config_maps(name: str, uid: str, groups: Sequence[Mapping[str, bytes]]) -> list[Object]:
    """Return the ConfigMaps that carry a Job's files. They belong to the Job, and so go with it."""
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}
    return [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": _part_name(name, number), "labels": OURS, "ownerReferences": [owner]},
            "immutable": True,
            "binaryData": {key: base64.b64encode(content).decode() for key, content in files.items()},
        }
        for number, files in enumerate(groups)
    ]


def _container(job: Job, host: KubernetesHost, pool: Pool, mounts: Sequence[str]) -> Object:
    env = {} if job.container.user else {"HOME": _HOME}
    env.update(job.container.env)
    if not pool.resource:
        # Many images set this to `all`, which shows every GPU to a pod that asked for none.
        env["NVIDIA_VISIBLE_DEVICES"] = "void"
    # `command` replaces the image's entrypoint, and `args` is handed to it.
    command_key = "args" if job.built.launch.entrypoint else "command"
    return {
        "name": CONTAINER,
        "image": job.built.reference,
        "imagePullPolicy": "IfNotPresent",
        command_key: [literal(word) for word in relay_command(job, host.time)],
        "env": [{"name": name, "value": literal(value)} for name, value in env.items()],
        "resources": _resources(host, pool),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": job.container.read_only,
        },
        "volumeMounts": [{"name": f"v{number}", "mountPath": path} for number, path in enumerate(mounts)],
    }


def _resources(host: KubernetesHost, pool: Pool) -> Object:
    requests = {"cpu": f"{host.cpus:g}", "memory": str(host.memory or _USUAL_MEMORY)}
    limits = {"cpu": requests["cpu"]}
    if pool.resource:
        limits[pool.resource] = "1"
    if host.memory:
        limits["memory"] = requests["memory"]
    return {"requests": requests, "limits": limits}


def _affinity(pool: Pool) -> Object | None:
    if not pool.exclusions:
        return None
    terms = {"nodeSelectorTerms": [{"matchExpressions": list(pool.exclusions)}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


def _volumes(settings: Container, parts: Sequence[str]) -> dict[str, Object]:
    volumes: dict[str, Object] = {
        PACKED: {"projected": {"sources": [{"configMap": {"name": part}} for part in parts]}},
        PAYLOAD: {"emptyDir": {}},
    }
    # The user is our choice, not production's, so its lack of a home must not fail the stack.
    if not settings.user and not settings.read_only:
        volumes[_HOME] = {"emptyDir": {}}
    return volumes | memory_volumes(settings)


def memory_volumes(settings: Container) -> dict[str, Object]:
    """Return the volumes for `shm` and `tmpfs`, by the paths where they are mounted."""
    volumes = {"/dev/shm": _in_memory(settings.shm or DEFAULT_SHM)}
    for mount in settings.tmpfs:
        path, _, options = mount.partition(":")
        volumes[path] = _in_memory(next(filter(None, map(_size_in, options.split(","))), None))
    return volumes


def options_without_effect(settings: Container) -> list[str]:
    """Return the options of `tmpfs` that a pod's volume in memory does not have."""
    options = (option for mount in settings.tmpfs for option in mount.partition(":")[2].split(","))
    return [each for each in options if each and each not in _OF_EVERY_VOLUME and not _size_in(each)]


def _size_in(option: str) -> int | None:
    name, _, size = option.partition("=")
    try:
        return parse_size(size) if name == "size" else None
    except ValueError:
        return None


def _in_memory(size: int | None) -> Object:
    volume = {"medium": "Memory"}
    if size:
        volume["sizeLimit"] = str(size)
    return {"emptyDir": volume}


def _user(settings: Container) -> Object:
    match = re.fullmatch(r"0*([1-9]\d*)(?::(\d+))?", settings.user or f"{_NOBODY}:{_NOBODY}")
    if match is None:
        raise InputError(
            f"Kubernetes' restricted profile cannot run a container as {settings.user!r}.",
            "Give `container: user:` as a number other than 0.",
            code="setting-unsupported",
        )
    user = {"runAsUser": int(match[1])}
    if match[2]:
        user["runAsGroup"] = int(match[2])
    return user


def literal(text: str) -> str:
    """Escape text for Kubernetes, which expands $(NAME) and turns $$ into $."""
    return text.replace("$", "$$")


def _part_name(job: str, number: int) -> str:
    return f"{job}-{number}"
