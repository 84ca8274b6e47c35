import re

import pytest

from tests.support.manual import PAGES, prose
from tests.support.programs import ROOT


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page

        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {link.partition("#")[0] for link in links("README.md")} == {"README.md"}


@pytest.mark.parametrize("package", ["simulator/taintwise_simulator", "server/taintwise_server"])
def test_the_architecture_page_lists_the_parts_that_exist(package):
    section = prose("docs/architecture.md").partition(f"| In `{package.partition('/')[2]}` |")[2]
    first_cells = re.findall(r"^\| (.*?) \|", section.partition("\n\n")[0], re.M)
    parts = [
        *(ROOT / package).glob("[!_]*.py"),
        *(init.parent for init in (ROOT / package).glob("*/__init__.py")),
    ]

    assert sorted(re.findall(r"`(\w+)`", " ".join(first_cells))) == sorted(part.stem for part in parts)
