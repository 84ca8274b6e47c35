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


def test_the_code_refers_only_to_pages_that_exist():
    folders = ("protos", "simulator", "server", "clients", "tests", "deploy", "benchmarks", "examples")
    files = [ROOT / "docker-compose.yml", ROOT / "Makefile"]
    for folder in folders:
        files += (
            f for f in (ROOT / folder).rglob("*") if f.suffix in (".py", ".proto", ".yaml", ".tpl", ".txt")
        )

    named = {page for file in files for page in re.findall(r"(?<![\w/])docs/[\w-]+\.md", file.read_text())}

    assert named and named <= set(PAGES)


@pytest.mark.parametrize("page", PAGES)
def test_paths_from_the_top_exist(page):
    paths = re.findall(r"`((?:protos|simulator|server|clients|tests|deploy|examples)/[\w./-]*)`", prose(page))

    assert [path for path in paths if not (ROOT / path).exists()] == []


def architecture_of(package):
    """For each of the package's folders, the files and folders that its list item names."""
    section = prose("docs/architecture.md").partition(f": `{package}/`\n")[2].partition("\n## ")[0]
    items = (re.findall(r"`([\w/]+(?:\.py|/))`", item) for item in section.split("\n- ")[1:])
    return {ROOT / package / folder: paths for folder, *paths in items}


@pytest.mark.parametrize(
    "package", ["simulator/taintwise_simulator", "server/taintwise_server", "clients/taintwise"]
)
def test_the_architecture_page_names_every_folder_and_only_files_that_exist(package):
    named = architecture_of(package)

    assert set(named) == {init.parent for init in (ROOT / package).glob("*/__init__.py")}
    assert [folder / path for folder in named for path in named[folder] if not exists(folder, path)] == []


def exists(folder, path):
    return ((ROOT if path.startswith("tests/") else folder) / path).exists()


def test_the_manual_lists_exactly_the_events():
    sources = [file.read_text() for file in (ROOT / "server").rglob("*.py")]
    recorders = [text for text in sources if re.search(r"post_on_\w+\(|event_manifest\(", text)]
    # Beside its reasons, such a file has only kinds in camel case.
    reasons = {word for text in recorders for word in re.findall(r'"([A-Z][a-z]+[A-Z]\w+)"', text)}
    listed = re.findall(r"^\| `(\w+)` \| (?:Normal|Warning) \|", prose("docs/operations.md"), re.M)

    assert set(listed) == reasons - {"ConfigMap"}


def test_the_refusals_that_the_manual_quotes_are_the_servers():
    section = prose("docs/operations.md").partition("### Refused deletions")[2].partition("\n### ")[0]
    quotes = re.findall(r"\*\*`([^`]+)`", section)
    source = "".join(file.read_text() for file in (ROOT / "server").rglob("*.py"))

    assert quotes and [quote for quote in quotes if quote.removesuffix(" N pods") not in source] == []
