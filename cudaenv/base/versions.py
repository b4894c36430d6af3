"""Version numbers, and the ways that people write CUDA's."""

import re


def numbers(version: str) -> tuple[int, ...]:
    """The leading dotted numbers: (2, 3, 1) of 2.3.1+cu118."""
    found = re.match(r"[0-9]+(?:\.[0-9]+)*", version)
    return tuple(int(part) for part in found.group().split(".")) if found else ()


def minor(version: str) -> str:
    return ".".join(map(str, numbers(version)[:2]))


def major(version: str) -> str:
    return version.partition(".")[0]


def is_prefix(prefix: str, version: str | None) -> bool:
    """By whole parts, so that 12.1 never matches 12.10."""
    return version is not None and f"{version}.".startswith(f"{prefix}.")


def is_number(version: str) -> bool:
    return version[:1].isdigit()


def parse_cuda(word: str) -> str | None:
    """11.8 of 11.8, v11.8, cuda-11.8 or cu118. None for any other kind of word."""
    found = re.fullmatch(r"(cuda[-_ ]?|cu)?v?([0-9]{1,4}(?:\.[0-9]{1,4}){0,2})", word.strip().lower())
    if not found:
        return None
    prefix, digits = found.groups()
    # cu118 and cu90 hold a minor version; cu12, as in the names of NVIDIA's wheels, does not.
    if prefix and "." not in digits and int(digits) >= 70:
        split = 2 if len(digits) > 2 else 1
        digits = f"{digits[:split]}.{digits[split:]}"
    return ".".join(map(str, numbers(digits)))
