"""The newest build of torch that serves the fleet, where there are no packages to keep."""

from torchmatrix.analysis.overview import Overview, recommend_among_releases
from torchmatrix.analysis.recommend import Recommendation
from torchmatrix.model.text import some
from torchmatrix.upgrading.answer import Candidate, Fit, Upgrade
from torchmatrix.upgrading.blockers import blockers_of
from torchmatrix.upgrading.candidates import candidates, is_newer
from torchmatrix.upgrading.measured_failures import failures_of, of_official_builds
from torchmatrix.upgrading.search import Search, try_torch_alone
from torchmatrix.upgrading.terms import Terms


def for_torch_alone(overview: Overview, service: str | None) -> tuple[Recommendation, Upgrade]:
    """This needs no network. A build of PyTorch's index is a candidate if PyPI has none as new that fits."""
    fleet = overview.recommendation.fleet
    terms, rows = Terms(fleet), overview.candidates(service)
    # What fails with torch alone fails in any service.
    telling = [row for row in overview.candidates(None) if row in rows or not row.has_packages]
    search = Search(
        candidates(terms.platforms),
        try_torch_alone,
        failures_of(overview, of_official_builds(telling), service),
    )
    newest = search.newest_fit(terms, search.builds)
    further = [newest.build] if newest and not newest.build.on_pypi else []
    found = recommend_among_releases(overview, [(each.torch, each.cuda) for each in further], service)
    chosen = next((build for build in search.builds if build.id == found.stack), None)
    row = next((row for row in rows if row.id == found.stack), None)
    if row and "torch" in row.versions:
        chosen = Candidate(row.versions["torch"], row.versions.get("CUDA"))
    if found.stack and not chosen:
        return found, Upgrade(None, None)
    remarks = []
    if unsearched := [row.id for row in rows if row.has_packages or row.stack.kind != "pinned"]:
        remarks.append(f"Other builds were tried as torch alone, without what is in {some(unsearched, 5)}.")
    if chosen and not chosen.on_pypi:
        on_pypi = search.newest_fit(terms, [build for build in search.builds if build.on_pypi])
        remarks.append("This build is on PyTorch's own index. Its GPU code is as declared, and was not read.")
        if on_pypi:
            remarks.append(f"The newest on PyPI that serves the fleet is {on_pypi.build.id}.")
    if chosen and newest and is_newer(newest.build, chosen):
        remarks.append(f"{newest.build.id} is newer, and is predicted to serve the fleet too.")
    fit = Fit(chosen, {"torch": chosen.torch}) if chosen else None
    return found, Upgrade(None, fit, blockers_of(search, terms, chosen), remarks=tuple(remarks))
