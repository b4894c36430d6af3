"""From a request to a plan. Nothing here changes the store."""

from typing import NamedTuple

from cudaenv.base import host
from cudaenv.base.errors import CudaenvError
from cudaenv.base.versions import is_number, is_prefix
from cudaenv.catalog import facts
from cudaenv.install.planner import FixedPlanner, Offer, Planner
from cudaenv.install.request import InstallRequest, Reuse, check_version
from cudaenv.selection.select import COMMAND_LINE
from cudaenv.sources.given import identify
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Entry, Store
from cudaenv.store.lockfile import BUNDLE_NAME, read_parts
from cudaenv.store.parts import Part
from cudaenv.toolchain.resolve import find


class InstallPlan(NamedTuple):
    request: InstallRequest  # narrowed to what a lock file, a bundle or a given file holds
    planner: Planner  # for gcc and add-ons, which follow from the toolkit that is got
    kept: Entry | None  # the installed toolkit that serves,
    offers: list[Offer]  # or else the ways to get one, best first
    fallback: Entry | None  # what will do if none of those works


def plan_install(store: Store, request: InstallRequest) -> InstallPlan:
    check_version(request)
    request, planner = _with_planner(store, request)
    if kept := _serving_toolkit(planner, request):
        return InstallPlan(request, planner, kept, [], None)
    lenient = request._replace(reuse=Reuse.ANY_MATCH) if request.reuse is Reuse.NEWEST_MATCH else request
    return InstallPlan(request, planner, None, _toolkit_offers(planner, request), _serving_toolkit(planner, lenient))


def _serving_toolkit(planner: Planner, request: InstallRequest) -> Entry | None:
    version = request.choice.version
    entry = planner.store.toolkit(version) if version else None
    if not is_number(version or "0"):
        if entry is None:
            find(planner.store, request.choice, request.where)  # raises the error for an unknown name
        if request.contents.components:
            raise CudaenvError(f"{version} is linked, and cudaenv changes nothing in it", "install a release by number")
        return entry
    if entry is None or request.reuse is Reuse.NONE:
        return None
    if entry.linked:
        serves = request.reuse is Reuse.ANY_MATCH and not (request.contents.components or request.origin.given)
        return entry if serves else None
    return entry if planner.suffices(entry, request) and not planner.may_offer_newer(entry, request) else None


def _toolkit_offers(planner: Planner, request: InstallRequest) -> list[Offer]:
    """Adding to an installed release takes only the missing files, from the source that it came from."""
    version = request.choice.version
    own = [entry for entry in planner.store.toolkits(version) if not entry.linked] if version else []
    entry = own[-1] if own else None
    offers = planner.toolkits(version, request.contents.wanted(entry))
    if entry and planner.builds_on(entry, request) and not planner.suffices(entry, request):
        additions = planner.toolkits(entry.version, request.contents.wanted(entry), entry.manifest.components)
        offers = [offer for offer in additions if offer.source == entry.manifest.source] + offers
    return offers


def _with_planner(store: Store, request: InstallRequest) -> tuple[InstallRequest, Planner]:
    only, given, lock = request.origin
    given = given and given.absolute()
    if given and not given.exists():
        raise CudaenvError(f"there is no {given}", "give --from a runfile, or the folder of `cudaenv download`")
    sources = Sources(store, given and (given if given.is_dir() else given.parent))
    if given and given.is_file():
        origin, parts = given.name, [identify(store.context, given, request.choice.version, request.contents.wanted())]
    elif given:
        if not (given / BUNDLE_NAME).is_file():
            raise CudaenvError(
                f"{given} has no {BUNDLE_NAME}", "make the folder with `cudaenv download VERSION --to DIR`"
            )
        origin, parts = str(given), read_parts(given / BUNDLE_NAME)
        if not parts:
            raise CudaenvError(
                f"{given} holds nothing for {host.platform()}", "run `cudaenv download` on such a machine"
            )
    else:
        origin, parts = str(lock), read_parts(lock) if lock else []
        names_another = (
            parts and request.where == COMMAND_LINE and not _matches(request.choice.version, parts[0].version)
        )
        if not parts or names_another:
            return request, Planner(sources, only)
    return _narrowed(request, origin, parts), FixedPlanner(sources, only, origin, parts)


def _narrowed(request: InstallRequest, origin: str, parts: list[Part]) -> InstallRequest:
    choice, default_gcc, addons = request.choice, request.default_gcc, dict(request.contents.addons)
    for part in parts:
        if part.kind == "toolkits" and part.version:
            if choice.version and not _matches(choice.version, part.version):
                raise CudaenvError(
                    f"{origin} holds CUDA {part.version}, but {request.where} asks for {choice.version}",
                    "leave the version out" if request.origin.given else "run `cudaenv lock` again",
                )
            if lacking := sorted(request.contents.components - part.components):
                raise CudaenvError(f"{origin} does not hold {lacking[0]}", f"make it again, using --with {lacking[0]}")
            choice = choice._replace(version=part.version)
        elif part.kind == "compilers" and is_prefix(choice.gcc or part.version, part.version):
            # A bundle is the machine's whole supply. A lock file speaks for one project only.
            default_gcc = part.version if default_gcc or (request.origin.given and not choice.gcc) else None
            choice = choice._replace(gcc=part.version)
        elif part.addon == "cudnn" and not request.origin.given and "cudnn" not in addons:
            choice = choice._replace(cudnn=part.version)
        elif part.kind == "addons":
            addons[part.addon] = part.version
    return request._replace(
        choice=choice,
        contents=request.contents._replace(addons=tuple(addons.items())),
        reuse=Reuse.NONE if request.reuse is Reuse.NONE else Reuse.ANY_MATCH,
        default_gcc=default_gcc,
    )


def _matches(version: str, release: str) -> bool:
    return is_prefix(version, release) or any(row.version == release for row in facts.matching_releases(version))
