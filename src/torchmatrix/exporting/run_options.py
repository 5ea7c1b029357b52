"""The options that an image needs at run time to run as it was probed, for each way to start it."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from torchmatrix.exporting.folder import MARK
from torchmatrix.model.container import DEFAULT_SHM, Container
from torchmatrix.model.matrix import Launch
from torchmatrix.runners.kubernetes.manifests import literal, memory_volumes, options_without_effect


@dataclass(frozen=True)
class RunOptions:
    stack: str
    image: str
    settings: Container
    launch: Launch
    # Whether the image is sure to hold the user and the variables that an image can.
    is_built_in: bool

    def files(self) -> dict[str, str]:
        """Return the text of each file, by its path in the export."""
        return {
            "run/docker-run.sh": self._docker_run(),
            "run/compose.yaml": self._compose(),
            "run/kubernetes.yaml": self._kubernetes(),
        }

    @property
    def _name(self) -> str:
        """A name that both Compose and Kubernetes take, with room for a suffix."""
        return re.sub(r"[^a-z0-9]+", "-", self.stack.lower())[:50].strip("-")

    @property
    def _env(self) -> dict[str, str]:
        held = self.settings.built_in.env if self.is_built_in else {}
        return {name: value for name, value in self.settings.plain_env.items() if name not in held}

    @property
    def _user(self) -> str | None:
        return None if self.is_built_in else self.settings.user

    def _docker_run(self) -> str:
        settings = self.settings
        options = ["--security-opt=no-new-privileges", f"--shm-size={settings.shm or DEFAULT_SHM}"]
        if self._user:
            options.append(f"--user={self._user}")
        if settings.read_only:
            options.append("--read-only")
        options += [f"--tmpfs={mount}" for mount in settings.tmpfs]
        options += [f"--env={name}={value}" for name, value in self._env.items()]
        options += [f"--env={name}" for name in settings.credentials]
        if not self.launch.entrypoint:
            options.append("--entrypoint=")
        lines = [
            "#!/bin/sh",
            f"# {MARK}",
            f"# docker-run.sh COMMAND... runs a command in {self.stack}, as the probes run there.",
            "# IMAGE names another image. GPUS is as for `docker run --gpus`, or `none`.",
            "# DOCKER_OPTIONS holds further options, such as ports and volumes.",
            *self._about_credentials("Set these in the environment"),
            "set -euf",
            f"image={shlex.quote(self.image)}",
            'gpus="--gpus=${GPUS:-all}"',
            '[ "$gpus" != --gpus=none ] || gpus=--env=NVIDIA_VISIBLE_DEVICES=void',
            'exec docker run --rm "$gpus" \\',
            *(f"    {shlex.quote(option)} \\" for option in options),
            '    ${DOCKER_OPTIONS:-} "${IMAGE:-$image}" "$@"',
        ]
        return "\n".join(lines) + "\n"

    def _compose(self) -> str:
        settings = self.settings
        # Compose reads $$ as $. A variable without a value is taken from its own environment.
        env = {name: value.replace("$", "$$") for name, value in self._env.items()}
        gpu = {"driver": "nvidia", "count": 1, "capabilities": ["gpu"]}
        service = {
            "image": f"${{IMAGE:-{self.image}}}",
            "entrypoint": None if self.launch.entrypoint else [""],
            "user": self._user,
            "read_only": settings.read_only,
            "tmpfs": list(settings.tmpfs),
            "shm_size": settings.shm or DEFAULT_SHM,
            "security_opt": ["no-new-privileges"],
            "environment": {**env, **dict.fromkeys(settings.credentials)},
            "deploy": {"resources": {"reservations": {"devices": [gpu]}}},
        }
        comments = [
            f"# Try it with `docker compose run --rm {self._name} COMMAND`, or extend it in your own file.",
            *self._about_credentials("Set these in the environment"),
        ]
        return _yaml_file(comments, {"services": {self._name: _without_empty(service)}})

    def _kubernetes(self) -> str:
        volumes = list(enumerate(memory_volumes(self.settings).items()))
        container = {
            "name": self._name,
            "image": self.image,
            # This replaces the image's entrypoint.
            "command": None if self.launch.entrypoint else [literal(self.launch.python or "python3")],
            "env": self._pod_variables(),
            "resources": {"limits": {"nvidia.com/gpu": 1}},
            "securityContext": self._security_context(),
            "volumeMounts": [
                {"name": f"memory-{number}", "mountPath": path} for number, (path, _) in volumes
            ],
        }
        pod = {
            "restartPolicy": "Never",
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
            "containers": [_without_empty(container)],
            "volumes": [{"name": f"memory-{number}", **source} for number, (_, source) in volumes],
        }
        comments = [
            "# Copy `spec` into your Job or Deployment, and add your `args`, CPUs, memory and nodes.",
            *self._about_credentials(f"Put these in a Secret named {self._name}"),
        ]
        if self.settings.user and not _numeric_user(self.settings.user):
            comments.append(
                f"# Kubernetes takes a user only by number, so the image must have USER {self.settings.user}."
            )
        if options_without_effect(self.settings):
            comments.append(
                "# Of the options that a tmpfs was tested with, Kubernetes applies only a size in bytes."
            )
        manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": self._name}, "spec": pod}
        return _yaml_file(comments, manifest)

    def _pod_variables(self) -> list[dict[str, Any]]:
        env: list[dict[str, Any]] = [
            {"name": name, "value": literal(text)} for name, text in self._env.items()
        ]
        for name in self.settings.credentials:
            env.append({"name": name, "valueFrom": {"secretKeyRef": {"name": self._name, "key": name}}})
        return env

    def _security_context(self) -> dict[str, Any]:
        context: dict[str, Any] = {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": self.settings.read_only,
            "seccompProfile": {"type": "RuntimeDefault"},
            **_numeric_user(self.settings.user or ""),
        }
        # Such a user has no capability anyway, and saying so meets the restricted profile.
        if context.get("runAsUser"):
            context |= {"runAsNonRoot": True, "capabilities": {"drop": ["ALL"]}}
        return context

    def _about_credentials(self, what_to_do: str) -> list[str]:
        if not self.settings.credentials:
            return []
        return [f"# {what_to_do}, since they may be credentials: {', '.join(self.settings.credentials)}."]


def _numeric_user(user: str) -> dict[str, int]:
    if not re.fullmatch(r"\d+(:\d+)?", user):
        return {}
    return dict(zip(("runAsUser", "runAsGroup"), map(int, user.split(":")), strict=False))


def _without_empty(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value}


class _Dumper(yaml.SafeDumper):
    """Quotes all text that another YAML reader could take for something else, such as `y` or 1e-4."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        is_plain = re.fullmatch(r"[A-Za-z/][\w./-]+", text, re.ASCII)
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def _yaml_file(comments: list[str], data: Mapping[str, Any]) -> str:
    return "\n".join(
        [f"# {MARK}", *comments, yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=1 << 30)]
    )
