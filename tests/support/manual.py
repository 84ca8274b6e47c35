"""The README and the pages under docs/."""

import re
from typing import NamedTuple

import yaml

from tests.support.programs import ROOT

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```\n(?=\n```text\n((?:.*?\n)*?)```|)", re.M | re.S)


class Block(NamedTuple):
    page: str
    language: str
    text: str
    shown: str  # the text block right below it, which quotes its output


def fenced(page):
    return [Block(page, *parts) for parts in _FENCED.findall((ROOT / page).read_text())]


def blocks(page, language):
    return [block.text for block in fenced(page) if block.language == language]


def prose(page):
    return _FENCED.sub("", (ROOT / page).read_text())


def role_rules(name):
    """The rules of a role on the page of rights."""
    roles = map(yaml.safe_load, blocks("docs/install.md", "yaml"))
    [rules] = [role["rules"] for role in roles if role["metadata"]["name"] == name]
    return rules
