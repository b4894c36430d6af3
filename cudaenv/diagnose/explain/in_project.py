"""Why `cudaenv build` would fail or take the wrong sources in this project, so that a fix must be `setup`."""

import re
import shlex

from packaging.utils import canonicalize_name

from cudaenv.catalog import recipes
from cudaenv.diagnose.summary import EnvironmentSummary
from cudaenv.project.extensions import find_targets
from cudaenv.project.host_extensions import host_targets
from cudaenv.project.metadata import declared_names
from cudaenv.project.submodules import missing_submodules


def why_not_build(command: str, summary: EnvironmentSummary) -> str | None:
    """`command` is the first line of a fix. The answer says what `setup` does in its place."""
    if not (summary.root and (found := re.search(r"(?:^|&& )cudaenv build\b(.*)", command))) or "--venv" in command:
        return None
    words = [word for word in shlex.split(found[1]) if not re.fullmatch(r"--\w+|[\d.a]+", word)]
    targets, submodules = find_targets(summary.root), missing_submodules(summary.root)
    scripts = [text for target in targets for text in target.scripts().values()]
    if words:
        name = re.split(r"[^\w.-]", words[0])[0]
        recipe = recipes.named(name)
        own = {canonicalize_name(one) for text in scripts for one in declared_names(text)}
        awaited = [recipes.of_address(one.url) or recipes.named(one.folder.name) for one in submodules]
        is_carried = recipe and (recipe.name in own or recipe in awaited)
        return f"it builds the project's own copy of {name}" if is_carried else None
    if not (targets or host_targets(summary.root) or "git submodule" in command):
        return "the project holds no extension; it fetches and builds those that the project needs"
    has_torch = summary.torch or any(one.name == "torch" for one in summary.packages)
    if not has_torch and any(re.search(r"(?m)^\s*(import|from) torch\b", text) for text in scripts):
        return "there is no torch here; it installs the project's, and builds for that"
    return None
