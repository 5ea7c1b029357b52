"""Hands a stack over: as the files that build and run it, as its pins, or as the image that was tested."""

import contextlib
import functools
import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from torchmatrix.analysis.columns import labels
from torchmatrix.building import names
from torchmatrix.building.compression import compressed
from torchmatrix.building.recipe import Recipe
from torchmatrix.commands.build import prepare
from torchmatrix.exporting.evidence import Subject, evidence_of, passed_as_another_build
from torchmatrix.exporting.evidence_page import evidence_page
from torchmatrix.exporting.folder import copy_export, holds_a_build, is_marked, remove_unless_staged
from torchmatrix.exporting.inventory import Inventory, locked_items, read_in_image, without_image
from torchmatrix.exporting.pins import OPTIONAL_PINS, REQUIREMENTS, write_pins
from torchmatrix.exporting.run_options import RunOptions
from torchmatrix.exporting.sbom import SBOM_FILE, sbom_text
from torchmatrix.exporting.standing import Standing, tested_image
from torchmatrix.hosts.workspace import Workspace
from torchmatrix.kinds.registry import kind_of
from torchmatrix.locking.identity import base_name
from torchmatrix.model.codec import to_json
from torchmatrix.model.container import holds_credential
from torchmatrix.model.errors import AnswerIsNo, HostError, InputError
from torchmatrix.model.plan import BuiltStack, Plan
from torchmatrix.model.step import Step
from torchmatrix.planning.plans import baselines_of
from torchmatrix.project.judging import open_own_results
from torchmatrix.project.opening import project_of
from torchmatrix.suites.listing import list_suites
from torchmatrix.system.docker.endpoints import needed
from torchmatrix.system.files import write_atomically
from torchmatrix.system.scratch import scratch_folder


@dataclass(frozen=True)
class Exported:
    files: list[str]
    notes: list[str]
    # The reference that was pushed, with its digest.
    pushed: str | None = None


def the_one_stack(workspace: Workspace) -> Plan:
    """Return the chosen stack, or raise an error if there are several or it could not be locked."""
    if len(workspace.chosen) > 1:
        ids = ", ".join(plan.stack.id for plan in workspace.chosen)
        raise InputError("That matches several stacks.", f"Name one of: {ids}.")
    (plan,) = workspace.chosen
    workspace.check_locked(plan)
    return plan


def export_pins(workspace: Workspace, plan: Plan, folder: Path) -> Exported:
    """Write the stack's requirements and constraints into a folder."""
    _check_addresses(plan, workspace.platform)
    with scratch_folder() as staged, _warning_of_stale_stacks(workspace, folder):
        write_pins(plan, workspace.platform, workspace.matrix.folder, staged)
        files = copy_export(staged, folder, owns_unmarked=is_marked(folder / REQUIREMENTS))
        remove_unless_staged(staged, folder, OPTIONAL_PINS)
    return Exported(files, [f"Wrote {folder}. The first lines of {REQUIREMENTS} say how to install it."])


def export_stack(
    workspace: Workspace, plan: Plan, folder: Path | None, reference: str | None, *, force: bool
) -> Exported:
    """Write the stack's folder, push its image, or do both."""
    export = _Export.of(workspace, plan)
    if folder and reference:
        # A folder that is taken stops the push. Afterwards it is written again, to name the pushed image.
        export.write(folder)
    if reference:
        export.push(reference, force=force)
    if folder:
        return Exported(export.write(folder), export.notes(folder), export.pushed)
    return Exported([], [], export.pushed)


@dataclass
class _Export:
    """One stack on its way out. Its folder and its push are of the same image, and the same results."""

    workspace: Workspace
    plan: Plan
    # What a build or a pull gave, if it took one to identify the stack.
    built: BuiltStack | None = None
    # The id of the image that is shipped, if this engine has one, and its reference once it is pushed.
    image: str | None = None
    pushed: str | None = None

    @staticmethod
    def of(workspace: Workspace, plan: Plan) -> "_Export":
        """Find out what the stack is now, and which image stands for it."""
        if not plan.entry.source.runs_in_docker:
            raise InputError(
                f"{plan.stack.id} is a Python on this machine, so it has no image to export or push.",
                "List its packages as a pinned stack, or name its project with `project:`.",
            )
        export, builder = _Export(workspace, plan), workspace.builder
        if builder.images and workspace.platform not in plan.stack.digests:
            on_step = functools.partial(workspace.progress.step, plan.stack.id)
            with builder.building(plan, workspace.platform, on_step) as (identified, built):
                export.plan, export.built = identified, built
        else:
            export.plan = builder.recognised(plan, workspace.platform)
        export.image = export._image_at_hand()
        return export

    @cached_property
    def standing(self) -> Standing:
        workspace, matrix = self.workspace, self.workspace.matrix
        plans = {each.stack.id: each for each in workspace.plans}
        for baseline in baselines_of([self.plan], workspace.plans, matrix):
            # What this machine cannot tell stays unknown, and is named.
            with contextlib.suppress(HostError):
                plans[baseline.stack.id] = workspace.builder.identified(baseline, workspace.platform)
        plans[self.plan.stack.id] = self.plan
        project = project_of(matrix, list(plans.values()), list_suites(matrix))
        results = open_own_results(project, self.workspace.progress.note)
        return Standing.of(self.plan.stack, results.project, results.runs)

    def write(self, folder: Path) -> list[str]:
        """Write the stack's files into a folder, and return their names."""
        workspace, plan = self.workspace, self.plan
        _check_addresses(plan, workspace.platform)
        if holds_a_build(folder) and not self._recipe:
            raise InputError(f"{folder} holds the Dockerfile of another stack.", "Choose another folder.")
        with scratch_folder() as staged, _warning_of_stale_stacks(workspace, folder):
            if self._recipe:
                self._recipe.write(staged)
            for name, text in self._documents().items():
                write_atomically(staged / name, text)
                (staged / name).chmod(0o755 if name.endswith(".sh") else 0o644)
            return copy_export(staged, folder, owns_unmarked=holds_a_build(folder))

    def push(self, reference: str, *, force: bool) -> None:
        """Push the image that was tested. A stack that is not verified is refused, unless `force` is set."""
        workspace, plan, standing = self.workspace, self.plan, self.standing
        images = workspace.builder.images
        engine = needed(images.engine if images else None, "--push")
        assert images
        if "@" in reference:
            raise InputError(f"{plan.stack.id} cannot be pushed as {reference}.", "Push it to a tag.")
        tested = tested_image(engine, standing.passed_on_fleet, may_pull=True)
        reasons = [unmet.message for unmet in standing.unmet]
        if standing.fleet and not tested:
            reasons.append("This Docker engine holds no image of it that passed on the fleet.")
        if reasons and not force:
            fixes = [unmet.fix for unmet in standing.unmet if unmet.fix]
            fix = fixes[0] if fixes else "Run it from this machine, or give the matrix a `registry:`."
            raise AnswerIsNo(
                "\n  ".join([f"{plan.stack.id} is not verified, so it was not pushed.", *reasons]),
                f"{fix} --force pushes it all the same.",
            )
        for reason in reasons:
            workspace.progress.note(f"Pushing all the same: {reason}")
        for runs in (standing.on_fleet, standing.current):
            tested = tested or tested_image(engine, runs, may_pull=True)
        self.image = tested or str(prepare(workspace, plan).image_id)
        if elsewhere := passed_as_another_build(self._subject(), standing):
            workspace.progress.note(
                f"Its pass on {labels(elsewhere)} rests on another build of the same stack. "
                "With `registry:`, every host tests one image."
            )
        on_step = functools.partial(workspace.progress.step, plan.stack.id)
        with (
            images.configured(plan, self.image, on_step) as configured,
            compressed(engine, configured, on_step) as shipped,
        ):
            on_step(Step("pushing"))
            self.pushed = f"{reference}@{engine.push(shipped, reference)}"

    @property
    def _image_name(self) -> str:
        """What the run-time options call the image."""
        if self.pushed:
            return self.pushed
        if self.plan.stack.image:
            return self.plan.stack.image
        if self.built and self.built.image:
            # A new build may have moved the tag away from the image that was tested.
            return self.built.image if self.image == self.built.image_id else str(self.image)
        return names.exported_tag(self.plan.stack.id)

    def notes(self, folder: Path) -> list[str]:
        """Say what the user should know of the folder that was written."""
        notes = [f"Wrote {folder}."]
        if self._recipe and not self.pushed:
            notes[0] += f" Build it with: docker build --tag {self._image_name} {shlex.quote(str(folder))}"
        if self._recipe and self._recipe.base.reference.startswith(names.REPOSITORY):
            official = base_name(replace(self._recipe.pinned, base=None), self._recipe.locked.python)
            notes.append(f"Its base exists only on this machine. Elsewhere, add --build-arg BASE={official}")
        if not self.image:
            notes.append(f"Its image is not here, so {SBOM_FILE} is partial. Run `torchmatrix build` first.")
        if self._recipe and (variables := self.plan.entry.container.built_in.env):
            notes.append(f"Built into the image, for anyone who has it to read: {', '.join(variables)}")
        if credentials := self.plan.entry.container.credentials:
            notes.append(f"Left out as credentials, to be set at run time: {', '.join(credentials)}")
        if self.standing.unmet:
            notes.append(f"{self.plan.stack.id} is not verified. evidence.md says what was checked.")
        return notes

    @cached_property
    def _recipe(self) -> Recipe | None:
        workspace = self.workspace
        kind = kind_of(self.plan.entry)
        return kind.export(self.plan, workspace.matrix, workspace.platform, workspace.builder.images)

    def _image_at_hand(self) -> str | None:
        """The image that a push would choose, if that takes no pull and no build."""
        images = self.workspace.builder.images
        if not images:
            return None
        for runs in (self.standing.passed_on_fleet, self.standing.on_fleet, self.standing.current):
            if tested := tested_image(images.engine, runs, may_pull=False):
                return tested
        if self.built:
            return self.built.image_id
        recipe = images.find(self.plan)
        name = recipe.tag if recipe else self.plan.stack.image
        found = images.engine.find_image(name) if name else None
        return str(found["Id"]) if found else None

    def _documents(self) -> dict[str, str]:
        entry, subject, inventory = self.plan.entry, self._subject(), self._inventory()
        gaps = list(inventory.gaps)
        if data := self.workspace.matrix.data:
            gaps.insert(0, f"The tests' data is no part of the image: {', '.join(sorted(data))}.")
        evidence = evidence_of(subject, self.standing, entry.container, gaps)
        options = RunOptions(
            subject.stack, self._image_name, entry.container, entry.source.launch, subject.has_dockerfile
        )
        return {
            SBOM_FILE: sbom_text(subject, inventory),
            "evidence.json": json.dumps(to_json(evidence), indent=2) + "\n",
            "evidence.md": evidence_page(evidence),
            **options.files(),
        }

    def _subject(self) -> Subject:
        stack, platform, images = self.plan.stack, self.workspace.platform, self.workspace.builder.images
        found = images.engine.find_image(self.image) if images and self.image else None
        digests = tuple(name.partition("@")[2] for name in (found or {}).get("RepoDigests") or ())
        digest = stack.digests.get(platform)
        return Subject(stack.id, digest, platform, self.image, digests, self.pushed, bool(self._recipe))

    def _inventory(self) -> Inventory:
        workspace, history = self.workspace, self.standing.row.history
        locked = locked_items(self.plan, workspace.platform, workspace.lock.installer)
        if workspace.builder.images and self.image:
            try:
                return read_in_image(workspace.builder.images.engine, self.image, self.plan, locked)
            except HostError as error:
                workspace.progress.note(
                    f"{SBOM_FILE} is partial, since the image did not start. {error.message}"
                )
        for run in reversed(history.all_current_runs()):
            is_of_image = run.target.platform == workspace.platform and not history.is_outside_image(run)
            if is_of_image and run.observed.packages:
                return without_image(run.observed, locked)
        return without_image(None, locked)


@contextlib.contextmanager
def _warning_of_stale_stacks(workspace: Workspace, folder: Path) -> Iterator[None]:
    """A Dockerfile that copies the exported files is another stack afterwards."""
    plans = [plan for plan in workspace.plans if not plan.entry.source.pinned]
    before = [kind_of(plan.entry).content(workspace.matrix) for plan in plans]
    yield
    for plan, content in zip(plans, before, strict=True):
        if kind_of(plan.entry).content(workspace.matrix) != content:
            workspace.progress.note(
                f"The Dockerfile of {plan.stack.id} copies {folder}, so its results are stale now. "
                "Unless it needs those files, list them in .dockerignore."
            )


def _check_addresses(plan: Plan, platform: str) -> None:
    """The lock keeps a wheel's address without its login, but with the query of a signed one."""
    packages = plan.locked.platforms[platform].packages if plan.locked else ()
    for package in packages:
        if holds_credential((package.address or "").partition("?")[2]):
            raise InputError(
                f"The address of {package.name} holds a credential, which would be exported with it.",
                "Name the wheel by its path, or by an address whose login is in ~/.netrc.",
            )
