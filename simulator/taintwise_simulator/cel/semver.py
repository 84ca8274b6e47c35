"""Semantic versions 2.0, without their build metadata, which no comparison reads."""

import re
from typing import NamedTuple

_NUMBER = r"0|[1-9][0-9]{0,18}"
_IDENTIFIER = r"(?:0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_FORM = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})"
    rf"(?:-({_IDENTIFIER}(?:\.{_IDENTIFIER})*))?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)


class Semver(NamedTuple):
    major: int
    minor: int
    patch: int
    prerelease: str

    def __str__(self) -> str:
        core = f"{self.major}.{self.minor}.{self.patch}"
        return f"{core}-{self.prerelease}" if self.prerelease else core

    @property
    def precedence(self) -> tuple[int, int, int, bool, list[tuple[bool, int, str]]]:
        """A release follows its prereleases, in which numbers come before words."""
        parts = [(False, int(p), "") if p.isdigit() else (True, 0, p) for p in self.prerelease.split(".")]
        return self.major, self.minor, self.patch, not self.prerelease, parts


def parse_semver(text: str, normalize: bool = False) -> Semver:
    form = _FORM.fullmatch(_normalized(text) if normalize else text)
    if form is None:
        raise ValueError(f"{text!r} is not a semantic version")
    return Semver(int(form[1]), int(form[2]), int(form[3]), form[4] or "")


def _normalized(text: str) -> str:
    """Drops a `v` and leading zeros, and fills in a missing minor or patch number."""
    parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    if len(parts) < 3 and not parts[-1].isdigit():
        return text
    return ".".join([*parts, "0", "0"][:3])
