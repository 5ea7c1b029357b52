"""`torchmatrix explain`: joins what a log says with the binaries of the packages behind it."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from torchmatrix.checking.answer import Checked, Fleet
from torchmatrix.checking.examining import examine_subject
from torchmatrix.checking.nearest import with_nearest
from torchmatrix.checking.subject import Subject
from torchmatrix.checking.subjects import Options, open_subjects
from torchmatrix.compatibility.judge import judge
from torchmatrix.cuda.atlas import find_release
from torchmatrix.cuda.catalogue import architecture_columns
from torchmatrix.cuda.makers import is_pytorchs_version
from torchmatrix.dependencies.formats import find_environment_file, find_project_file
from torchmatrix.diagnosis.cause import Cause
from torchmatrix.diagnosis.culprits import CODE_CODES, LINK_CODES, named_package
from torchmatrix.diagnosis.explanation import Explanation
from torchmatrix.diagnosis.facts import Facts
from torchmatrix.model.errors import InputError, TorchmatrixError
from torchmatrix.model.finding import Finding
from torchmatrix.model.package_verdict import PackageVerdict
from torchmatrix.model.step import OnStep
from torchmatrix.model.target import GpuSpec

_MOST_SUSPECTS = 3
_CONFIRM = "torchmatrix check PATH/TO/YOUR/ENVIRONMENT"


@dataclass(frozen=True)
class Sources:
    """Where the packages behind a log may be found, besides the log's own list."""

    # Named by the user, so it is trusted to be the one that failed.
    project: Path | None = None
    # The log's folder, whose project counts only if it agrees with the log.
    folder: Path | None = None
    offline: bool = False


@dataclass(frozen=True)
class _Candidate:
    """A set of packages that may be the one that failed."""

    path: Path
    options: Options
    # Such as "project uv.lock", to follow "the".
    title: str
    # The one package that it stands for, if it was made from the log's list.
    package: str | None = None


def with_binaries(explanation: Explanation, sources: Sources, on_step: OnStep) -> Explanation:
    """Name the package behind an error of linking or of GPU code, and a version that fits.

    Whatever cannot be read becomes a remark, and leaves the answer as the text gave it.
    """
    inquiry = _Inquiry(explanation, on_step)
    with tempfile.TemporaryDirectory(prefix="torchmatrix-") as scratch:
        for candidate in _candidates(explanation, sources, Path(scratch)):
            try:
                found = inquiry.cause_in(candidate)
            except TorchmatrixError as error:
                # The file for one package is our own, and is gone when the user reads this.
                reason = error.message.replace(str(candidate.path), candidate.package or str(candidate.path))
                inquiry.remarks.append(f"The {candidate.title} could not be read. {reason}")
                if isinstance(error, InputError) or sources.offline:
                    continue
                # The index is out of reach, so the next would only wait as long.
                break
            if found:
                others = [each for each in explanation.causes[1:] if each.confidence != "possible"]
                causes = (found, *(each for each in others if each.finding.code != found.finding.code))
                explanation = replace(explanation, answer="cause", causes=causes, missing=(), next_step="")
                break
    return replace(explanation, remarks=tuple(dict.fromkeys(inquiry.remarks)))


def _candidates(explanation: Explanation, sources: Sources, scratch: Path) -> Iterator[_Candidate]:
    """A log's own list is nearer the truth than a file beside it."""
    options = Options(offline=sources.offline)
    if sources.project:
        yield _Candidate(sources.project, options, f"project {sources.project}")
        return
    facts = explanation.facts
    torch = _torch_on_an_index(facts)
    listed = [name for name in explanation.suspects if name in explanation.installed]
    if torch and listed:
        for name in listed[:_MOST_SUSPECTS]:
            version = explanation.installed[name]
            if version.partition("+")[2] == (facts.torch or "").partition("+")[2]:
                version = version.partition("+")[0]
            pin = f"{name}=={version}"
            file = scratch / name / "requirements.txt"
            file.parent.mkdir()
            file.write_text(f"{pin}\n")
            as_listed = replace(options, torch=torch, python=facts.python, overrides=(pin,))
            yield _Candidate(file, as_listed, f"wheel of {name} {version}", name)
    elif sources.folder:
        file = find_environment_file(sources.folder) or find_project_file(sources.folder) or sources.folder
        if file.is_file():
            yield _Candidate(file, options, f"project {file}")


def _torch_on_an_index(facts: Facts) -> str | None:
    """PyPI's build is asked for without its tag, so that PyTorch's own index need not answer."""
    if not facts.torch or facts.is_conda or not is_pytorchs_version(facts.torch):
        return None
    version = facts.torch.partition("+")[0]
    on_pypi = find_release(version, facts.platform)
    if not facts.cuda or facts.cuda_is_loose or (on_pypi and on_pypi.cuda == facts.cuda):
        return version
    if facts.cuda == "cpu":
        return f"{version}+cpu"
    return f"{version}+cu{facts.cuda.replace('.', '')}"


class _Inquiry:
    """Looks in sets of packages for the fault that a log shows."""

    def __init__(self, explanation: Explanation, on_step: OnStep) -> None:
        self._explanation, self._on_step = explanation, on_step
        self._facts, self._cause = explanation.facts, explanation.causes[0]
        self._fleet = Fleet("architectures")
        facts = self._facts
        if facts.capability:
            self._fleet = Fleet(
                "named", (GpuSpec(facts.gpu, facts.capability, facts.driver, facts.platform),)
            )
        self.remarks: list[str] = []

    def cause_in(self, candidate: _Candidate) -> Cause | None:
        """Return the cause that these packages show, or else add a remark."""
        try:
            subject, checked = self._check(candidate)
        except InputError as error:
            pinned = re.search(rf"{candidate.package}\S* depends on (torch[<>=]\S+)", error.message)
            if not candidate.package or not pinned or self._cause.finding.code not in LINK_CODES:
                raise
            return self._made_for_another_torch(candidate, candidate.package, pinned[1])

        versions = {package.name: package.version for package in checked.verdict.packages}
        logged = self._facts.torch
        if logged and not _is_same_release(versions.get("torch", ""), logged):
            self.remarks.append(f"The {candidate.title} does not have torch {logged}, and is not used.")
            return None
        blamed = self._blamed(checked)
        if not blamed:
            suspects = self._explanation.suspects
            unread = [each.finding.message for each in checked.verdict.unread if each.name in suspects]
            nothing = f"Nothing in the {candidate.title} shows this fault, so another build may be installed."
            self.remarks += unread or [nothing]
            return None

        package, finding = blamed
        if nearest := self._with_nearest(package.name, subject, checked, candidate).nearest.get(package.name):
            finding = replace(finding, fix=f"{nearest.advice} {finding.fix}")
        self.remarks.append(f"The binaries of the {candidate.title} were read.")
        return self._as_cause(finding, package.name)

    def _made_for_another_torch(self, candidate: _Candidate, name: str, requirement: str) -> Cause:
        """The wheel's own requirements show the fault, so only a version that fits is left to find."""
        message = (
            f"{name} {self._explanation.installed[name]} was built for another torch: it requires "
            f"{requirement}, and {self._facts.torch} is installed."
        )
        finding = Finding("extension-abi", message, self._cause.finding.fix)
        unpinned = replace(candidate, options=replace(candidate.options, overrides=()))
        subject, checked = self._check(unpinned)
        nearest = self._with_nearest(name, subject, checked, unpinned).nearest.get(name)
        fitting = nearest.version if nearest else None
        for package in checked.verdict.packages:
            if package.name == name and any(cell.prediction.state == "runs" for cell in package.cells):
                fitting = package.version
        if fitting:
            finding = replace(
                finding, fix=f"Install {name}=={fitting}, whose libraries link with this torch."
            )
        return self._as_cause(finding, name)

    def _check(self, candidate: _Candidate) -> tuple[Subject, Checked]:
        platforms, gpus = [self._facts.platform], self._fleet.gpus
        subject = open_subjects(str(candidate.path), platforms, candidate.options, self._on_step, gpus)[0]
        examined = examine_subject(subject, self._on_step)
        verdict = judge(examined.examination, gpus or architecture_columns(examined.setting.platform))
        return subject, Checked(subject.name, examined.setting, verdict)

    def _with_nearest(self, name: str, subject: Subject, checked: Checked, candidate: _Candidate) -> Checked:
        """Only that package's other versions are worth the time."""
        kept = tuple(each for each in checked.verdict.packages if each.name in ("torch", name))
        checked = replace(checked, verdict=replace(checked.verdict, packages=kept))
        offline = candidate.options.offline
        return with_nearest(
            checked, subject, self._fleet, self._on_step, self.remarks.append, offline=offline
        )

    def _blamed(self, checked: Checked) -> tuple[PackageVerdict, Finding] | None:
        """Find a package with a fault of the error's kind. If the error names a package, no other will do."""
        order = {name: place for place, name in enumerate(["torch", *self._explanation.suspects])}
        named = named_package(self._cause) if self._cause.finding.code in LINK_CODES else None
        for package in sorted(checked.verdict.packages, key=lambda each: order.get(each.name, len(order))):
            if named and package.name != named:
                continue
            for finding in package.findings:
                if _gives_the_error(finding, self._cause):
                    return package, finding
        return None

    def _as_cause(self, finding: Finding, package: str) -> Cause:
        is_sure = self._cause.confidence == "certain" and named_package(self._cause) == package
        return Cause(finding, "certain" if is_sure else "likely", self._cause.evidence, _CONFIRM)


def _gives_the_error(finding: Finding, cause: Cause) -> bool:
    if cause.finding.code not in LINK_CODES:
        return finding.code in CODE_CODES
    if library := re.search(r"([\w.+-]{1,80}): cannot open shared", cause.evidence):
        return finding.code in LINK_CODES and library[1] in finding.message
    if "undefined symbol" in cause.evidence:
        return finding.code == "extension-abi"
    return finding.code in LINK_CODES


def _is_same_release(version: str, logged: str) -> bool:
    """The log may give only a series, such as 2.8."""
    return bool(re.match(re.escape(logged.partition("+")[0]) + r"(?!\d)", version))
