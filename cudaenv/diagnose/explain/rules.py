"""Reading data/explain.toml, the rules in data/explain, and data/causes.toml."""

import functools
import re
from typing import Any, NamedTuple

from cudaenv.base.files import parse_toml
from cudaenv.catalog.facts import DATA

# Compilers quote in ASCII, in curly quotes and guillemets, and in local code pages, which read as U+FFFD.
# A pasted log may have lost its quotes, but none stood in the middle of a word.
_QUOTE = r"""(?:\\?['"`]|\xe2\x80[\x98-\x9e]|\xc2[\xab\xbb]|(?:\xef\xbf\xbd){1,2}|\?|(?<!\w)|(?!\w))"""


class Pattern(NamedTuple):
    expression: re.Pattern[bytes]
    words: tuple[bytes, ...]  # that any match must hold, which is far quicker to rule out


class Rule(NamedTuple):
    match: list[Pattern]
    requires: list[Pattern]
    unless: list[Pattern]
    rank: int
    cause: str | None
    decide: str | None
    only_if: str | None
    fix: list[str]  # wordings to try before the cause's own
    summary: str | None
    reason: str | None  # which kind of not-toolchain
    values: dict[str, str]  # for the fix, beside the named groups


class Rules(NamedTuple):
    rules: list[Rule]
    context: dict[str, list[Pattern]]
    causes: dict[str, Any]
    signs: list[bytes]

    def patterns(self) -> list[Pattern]:
        of_rules = (pattern for rule in self.rules for pattern in (*rule.match, *rule.requires, *rule.unless))
        return [*of_rules, *(pattern for patterns in self.context.values() for pattern in patterns)]


@functools.cache
def load() -> Rules:
    document = parse_toml((DATA / "explain.toml").read_text(encoding="utf-8"))
    files = (parse_toml((DATA / f"explain/{name}.toml").read_text(encoding="utf-8")) for name in document["files"])
    rules = [
        Rule(
            _compile_all(row["match"]),
            _compile_all(row.get("requires", [])),
            _compile_all(row.get("unless", [])),
            row.get("rank", 1),
            row.get("cause"),
            row.get("decide"),
            row.get("only_if"),
            row.get("fix", []),
            row.get("summary"),
            row.get("reason"),
            row.get("values", {}),
        )
        for file in files
        for row in file["rules"]
    ]
    causes = parse_toml((DATA / "causes.toml").read_text(encoding="utf-8"))["causes"]
    context = {name: _compile_all(texts) for name, texts in document["context"].items()}
    return Rules(rules, context, causes, [sign.encode() for sign in document["signs"]])


def _compile_all(texts: list[str]) -> list[Pattern]:
    return [Pattern(re.compile(_widened(text).encode(), re.M), _required_words(text)) for text in texts]


def _widened(text: str) -> str:
    """Outside a character class, a space stands for any white space, and ' for any quotation mark or none.

    No repetition is left without a bound, so a search takes linear time whatever the log holds.
    """
    wide = {" ": r"\s{1,40}", " ?": r"\s{0,40}", "'": _QUOTE, "'?": _QUOTE, "*": "{0,200}", "+": "{1,200}"}
    return re.sub(r"\[(?:\\.|[^]])*\]|\\.|[ ']\??|[*+]", lambda found: wide.get(found.group(), found.group()), text)


def _required_words(text: str) -> tuple[bytes, ...]:
    text = re.sub(r"\[(?:\\.|[^]])*\]|\\.", " ", text)
    while (outer := re.sub(r"\([^()]*\)", " ", text)) != text:
        text = outer
    return tuple(word.encode() for word in re.findall(r"[a-z_]{3,}", re.sub(r".[?*]|.\{[\d,]*\}", " ", text)))
