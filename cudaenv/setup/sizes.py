"""What a plan will download, and from whom."""

from contextlib import suppress
from urllib.parse import urlsplit

from cudaenv.base.errors import CudaenvError
from cudaenv.base.text import redact
from cudaenv.install.preview import preview
from cudaenv.install.request import Contents, InstallRequest, Size
from cudaenv.selection.pin import Request
from cudaenv.setup.plan import Plan
from cudaenv.sources.python_index import PythonIndex, main_index
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Store


def toolchain_size(store: Store, plan: Plan) -> int:
    """Nothing where it is installed, or cannot be known."""
    release = plan.solution.toolkit
    may_lack_files = release and (plan.packages.loads_libraries or not store.toolkit(release))
    if release and plan.packages.needs_toolkit and may_lack_files and not store.settings.offline:
        contents = Contents(Size.DEFAULT if plan.packages.loads_libraries else Size.MINIMAL)
        with suppress(CudaenvError):
            return preview(store, InstallRequest(Request(release), contents=contents)).download_bytes or 0
    return 0


def addresses(store: Store, plan: Plan) -> list[str]:
    """Every one outside the package index and the toolkits' sources."""
    if plan.bundle:
        return []
    found = [plan.solution.own_index, *(one.url for one in plan.needs.submodules)]
    found += [one.text.rpartition(" @ ")[2] for one in plan.packages.resolved if one.address]
    may_ask_makers = store.settings.switch("prebuilt") is not False and not store.settings.offline
    for one, step in plan.packages.fetched:
        is_own_address = one.address and step.requirement == one.address
        found.append(one.address if is_own_address else step.recipe and step.recipe.repository)
        if step.recipe and may_ask_makers and not is_own_address:
            pages = (page.replace("{repository}", step.recipe.repository) for page in step.recipe.prebuilt)
            found += [store.settings.mirror("prebuilt_mirror") or f"https://{urlsplit(page).netloc}" for page in pages]
    if plan.lock:
        found += [exact for exact in plan.lock.built.values() if "://" in exact]
        found += sorted({_host(url) for url in plan.lock.addresses} - _hosts_of_index(store))
    return list(dict.fromkeys(redact(address) for address in found if address))


def _hosts_of_index(store: Store) -> set[str]:
    with suppress(CudaenvError):
        index = PythonIndex(Sources(store).downloads, [main_index(store.context)])
        return {_host(file.url) for file in index.files("setuptools")}
    return set()


def _host(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}" if parts.netloc else url
