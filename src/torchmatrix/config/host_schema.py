"""The keys of an item of `hosts:`. What passes here is safe in a batch script and on ssh's command line."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from torchmatrix.config import values
from torchmatrix.config.section import FilePath, Name, Section, Several, Text, check
from torchmatrix.model.hosts import LOCAL
from torchmatrix.model.sizes import parse_duration, parse_size

_MACHINE = r"(\w[\w.@-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\])(:\d{1,5})?"
_LABEL = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_word = values.matching(r"\w[\w.,+-]*", "a name", "gpu")
_object = values.matching(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", "a Kubernetes name", "ml")
_label_key = values.matching(rf"([a-z0-9.-]+/)?{_LABEL}", "a label's key", "example.com/pool")
_label_value = values.matching(rf"({_LABEL})?", "a label's value", "training")
_docker = values.matching(
    rf"(ssh|tcp)://{_MACHINE}/?|unix:///[^\x00-\x1f]+|[A-Za-z0-9][\w.+-]*",
    "a Docker address or context",
    "ssh://ml@a100-01 or tcp://a100-01:2376",
)
_ssh = values.matching(rf"(ssh://)?{_MACHINE}", "an ssh destination", "ml@login.example.com")
_gres = values.matching(r"gpu(:\w[\w.-]*)?(:\d+)?", "a GPU request", "gpu:a100:1")
_constraint = values.matching(r"[\w(\[][\w.&|,*:()\[\]-]*", "a Slurm constraint", "nvlink&icelake")
_module = values.matching(r"\w[\w./+-]*", "a module", "apptainer/1.4")
# Apptainer splits a bind at commas and colons, and sbatch expands % in a file name.
_folder = values.matching(r"(~/)?[\w./][\w./@+=-]*", "a plain path", "/scratch/me/torchmatrix")
_context = values.matching(r"[^\x00-\x1f]+", "a context's name", "prod")
_option_name = values.matching(r"[a-z][a-z0-9-]+", "the long name of an option of sbatch", "mem-per-cpu")
_option_value = values.matching(r"[^\x00-\x1f\x7f]+", "a value on one line", "8G")
# A job is found by the first three, and the rest would submit something other than one job here.
_FIXED_OPTIONS = ("job-name", "chdir", "output", "array", "clusters", "wait", "wrap", "test-only")


def _number(what: str, pattern: str) -> Callable[[str], str]:
    def checked(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII) or not float(text):
            raise ValueError(f"{text!r} is not {what} above 0. Write one such as 4.")
        return text.strip()

    return checked


def _duration(text: str) -> str:
    if (seconds := parse_duration(text)) < 1:
        raise ValueError(f"{text!r} leaves no time. Write one such as 90m.")
    return str(seconds)


def _sbatch_option(text: str) -> str:
    name = _option_name(text.removeprefix("--"))
    # sbatch takes any abbreviation.
    if fixed := next((option for option in _FIXED_OPTIONS if option.startswith(name)), None):
        raise ValueError(f"torchmatrix could not follow a job with another --{fixed}. Remove it.")
    return name


Duration = Annotated[Text, check(_duration)]
Word = Annotated[Text, check(_word)]
ObjectName = Annotated[Text, check(_object)]
Labels = dict[Annotated[str, check(_label_key)], Annotated[Text, check(_label_value)]]


class QueueSection(Section):
    jobs: Annotated[Text, check(_number("a whole number", r"\d{1,3}"))] | None = Field(
        None, description="How many jobs at once, for each GPU type. Default: 4"
    )
    cpus: Annotated[Text, check(_number("a number", r"\d{1,3}(\.\d{1,3})?"))] | None = Field(
        None, description="Cores for each job, and in Kubernetes its limit. Default: 2"
    )
    memory: Annotated[Text, check(lambda text: str(parse_size(text)))] | None = Field(
        None, description="Each job's memory limit, such as 16g"
    )
    time: Duration | None = Field(None, description="The longest that a job may run. Default: 1h")
    queue_timeout: Duration | None = Field(None, description="The longest that it may wait. Default: 2h")


class KubernetesSection(QueueSection):
    context: Annotated[Text, check(_context)] | None = Field(None, description="Default: the current one")
    namespace: ObjectName | None = Field(None, description="Default: the context's")
    selector: Labels = Field({}, description="Only nodes with these labels")
    tolerate: Several[Annotated[str, check(_label_key)]] = Field([], description="Keys of further taints")
    runtime_class: ObjectName | None = Field(None, description="Such as nvidia, if it is not the default")
    pull_secrets: Several[ObjectName] = Field([], description="Secrets that log in to the registry")
    labels: Labels = Field({}, description="For the Jobs and their pods")


class SlurmSection(QueueSection):
    ssh: Annotated[str, check(_ssh)] | None = Field(None, description="A login node. Default: this machine")
    partition: Word | None = None
    gres: Several[Annotated[str, check(_gres)]] = Field([], description="Default: each type that sinfo lists")
    account: Word | None = None
    qos: Word | None = None
    constraint: Annotated[Text, check(_constraint)] | None = Field(None, description="Node features")
    modules: Several[Annotated[str, check(_module)]] = Field([], description="To load, for Apptainer")
    folder: Annotated[str, check(_folder)] | None = Field(None, description="Shared by the nodes")
    platform: Annotated[str, check(values.platform)] | None = Field(
        None, description="Default: the login node's"
    )
    options: dict[Annotated[str, check(_sbatch_option)], Annotated[Text, check(_option_value)] | None] = (
        Field({}, description="For sbatch, by long name: a value, true for a flag, or false to drop one")
    )


class HostSection(Section):
    name: Name | None = Field(None, description="For --host, and in results")
    docker: Annotated[Text, check(_docker)] | None = Field(
        None, description="ssh://, tcp:// or unix://, a context's name, or local"
    )
    tls: FilePath | None = Field(None, description="The folder with ca.pem, cert.pem and key.pem")
    kubernetes: KubernetesSection | None = None
    slurm: SlurmSection | None = None


def _long_form(item: Any) -> Any:
    """`kubernetes` alone, or with nothing after its colon, takes every default."""
    if isinstance(item, str):
        word = item.strip().lower()
        if word in ("kubernetes", "slurm"):
            return {word: {}}
        return {"docker": LOCAL if word == LOCAL else item}
    if isinstance(item, dict):
        left_empty = [key for key in ("kubernetes", "slurm") if key in item and item[key] is None]
        return item | {key: {} for key in left_empty}
    return item


HostItem = Annotated[HostSection, BeforeValidator(_long_form)]
