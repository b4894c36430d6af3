"""What the user asks of a build."""

from pathlib import Path
from typing import NamedTuple


class BuildOptions(NamedTuple):
    arch: str | None = None
    jobs: int | None = None
    editable: bool = False
    wheel_dir: Path | None = None
    deps: bool = True
    repair: bool = True
    force: bool = False
    arguments: tuple[str, ...] = ()  # that followed `--`
    prebuilt: bool = False  # may ask a package's maker for a wheel

    @property
    def installer_arguments(self) -> list[str]:
        return self._split()[1]

    @property
    def config_settings(self) -> dict[str, list[str]]:
        """For the build backend, as pip would pass them."""
        return self._split()[0]

    def _split(self) -> tuple[dict[str, list[str]], list[str]]:
        settings: dict[str, list[str]] = {}
        others: list[str] = []
        words = iter(self.arguments)
        for word in words:
            option, _, value = ("-C", "", word[2:]) if word.startswith("-C") else word.partition("=")
            if option in ("-C", "--config-setting", "--config-settings"):
                key, _, value = (value or next(words, "")).partition("=")
                settings.setdefault(key, []).append(value)
            elif option in ("--global-option", "--build-option"):
                settings.setdefault(option, []).append(value or next(words, ""))
            else:
                others.append(word)
        return settings, others
