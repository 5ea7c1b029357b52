"""Removes what torchmatrix made in a Docker engine and in its cache, and nothing else."""

import shutil
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from docker.errors import APIError

from torchmatrix.building import names
from torchmatrix.system.docker.engine import Engine, Message, docker_errors
from torchmatrix.system.paths import cache_folder

# In the description of each of our BuildKit steps, and of the download cache.
_OUR_STEPS = "/opt/torchmatrix/"
_CACHED_FOLDERS = (
    "environments",
    "pythons",
    "conda",
    "logs",
    "checks",
    "contents",
    "resolutions",
    "test-tools",
    "data",
)


def our_tags(engine: Engine) -> list[str]:
    """List the tags of the images that torchmatrix built, newest first."""
    with docker_errors("list images"):
        images = engine.api.images()
    newest_first = sorted(images, key=lambda image: image["Created"], reverse=True)
    tags = [tag for image in newest_first for tag in image["RepoTags"] or ()]
    return [tag for tag in tags if tag.startswith(names.REPOSITORY)]


def pulled_from(engine: Engine, registry: str | None) -> list[str]:
    """List the images that came through `registry:`, by digest."""
    if not registry:
        return []
    with docker_errors("list images"):
        images = engine.api.images(registry)
    references = [name for image in images for name in image["RepoDigests"] or ()]
    return [name for name in references if name.startswith(f"{registry}@")]


def remove_images(engine: Engine, tags: Iterable[str]) -> list[str]:
    """Remove images, and return the tags that containers still use.

    Removal is by tag, so an image that the user has also named stays.
    """
    in_use = []
    with docker_errors("remove an image"):
        for tag in tags:
            try:
                engine.api.remove_image(tag)
            except APIError as error:
                if error.status_code not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                    raise
                if error.status_code == HTTPStatus.CONFLICT:
                    in_use.append(tag)
    return in_use


def remove_unfinished(engine: Engine) -> None:
    """Remove the images of steps that failed or interrupted classic builds left."""
    with docker_errors("remove unfinished images"):
        engine.api.prune_images({"dangling": True, "label": f"{names.UNFINISHED_LABEL}=true"})


def prune_build_cache(engine: Engine, *, keep_downloads: bool = False) -> None:
    """Remove BuildKit's records of our unused layers, which it keeps after their images are gone."""
    with docker_errors("prune the build cache"):
        records = {record["ID"]: record for record in engine.build_cache()}
        ours = {key for key, record in records.items() if _is_ours(record, keep_downloads)}
        # A record cannot go before those on top of it, such as an apt step.
        while later := {key for key, record in records.items() if ours & _parents(record)} - ours:
            ours |= later
        # Layers that an image still has cost nothing, and their records let the next build share them.
        unused = [key for key in ours if not records[key].get("Shared") and not records[key].get("InUse")]
        for start in range(0, len(unused), 200):
            filters: Any = {"id": "|".join(unused[start : start + 200])}
            engine.api.prune_builds(filters=filters, all=True)


def remove_cached_files() -> None:
    """Delete all in the cache folder that can be fetched or worked out again, and the build logs."""
    for name in _CACHED_FOLDERS:
        shutil.rmtree(cache_folder() / name, ignore_errors=True)


def _is_ours(record: Message, keep_downloads: bool) -> bool:
    is_downloads = record.get("Type") == "exec.cachemount"
    return _OUR_STEPS in record.get("Description", "") and not (is_downloads and keep_downloads)


def _parents(record: Message) -> set[str]:
    # Docker renamed the key in API 1.42, and some releases send it with a space in front.
    return {record.get("Parent", ""), *(record.get("Parents") or record.get(" Parents") or ())}
