"""Small pieces of wording."""

import re


def redact(text: str) -> str:
    """Remove the credentials that URLs carry: user and password, and the tokens of conda servers."""
    if "://" not in text:
        return text
    return re.sub(r"(://[^/\s]+/t/)[^/\s]+", r"\1***", re.sub(r"(?<=://)[^/\s]*@", "", text))


def human_size(size: int) -> str:
    if size >= 10**9:
        return f"{size / 10**9:.1f} GB"
    return f"{size / 10**6:.0f} MB" if size >= 10**6 else f"{size / 10**3:.0f} kB"
