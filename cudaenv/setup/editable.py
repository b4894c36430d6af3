"""Installing the project's folders that have nothing to compile."""

from cudaenv.base.files import read_text, write_atomically
from cudaenv.base.log import Log
from cudaenv.base.text import digest
from cudaenv.builder.checkout import guarding
from cudaenv.builder.requirements import setuptools_for
from cudaenv.compiler import journal
from cudaenv.diagnose.explain.first_error import first_error
from cudaenv.environments.installer import Installer, packages_of
from cudaenv.project.c_code import text_of
from cudaenv.setup.plan import Plan
from cudaenv.store.entries import Store


def install_plain_folders(store: Store, plan: Plan, installer: Installer) -> None:
    """Editable, so that the checkout is what runs."""
    installed = {one.origin for one in packages_of(installer.interpreter).values() if one.is_editable}
    for folder in (folder for folder in plan.packages.plain_folders if str(folder) not in installed):
        store.reporter.note(f"installing {'the project' if folder == plan.root else folder.name} itself")
        log = Log(store.builds / "logs" / f"editable-{digest(folder, length=8)}.log")
        with guarding(store, [folder]) as journals:
            events = journals / "install.jsonl"
            journal.record(events, "started")
            options = []
            if installer.uses_uv:  # it would build with today's setuptools
                write_atomically(journals / "tools.txt", setuptools_for(text_of(folder / "setup.py")))
                options = ["--build-constraints", (journals / "tools.txt").as_uri()]
            command = installer.install("--no-deps", "--editable", folder, *options)
            works = log.run(command, installer.environ(), plan.root)
        if not works:
            error = (first_error(read_text(log.path)) or [log.last_line])[0]
            store.reporter.warn(f"{folder} could not be installed as a package: {error}; see {log.path}")
