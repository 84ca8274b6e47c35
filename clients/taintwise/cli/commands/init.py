"""`taintwise init`: writes a draft as YAML, with each note as a comment above its key."""

import textwrap
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import click
from msgspec.structs import replace

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.inputs import BadInput
from taintwise.cli.output import emit, warn
from taintwise.cli.yaml_text import WIDTH, as_yaml
from taintwise_server.api.questions.catalog import DraftConfig
from taintwise_server.common.errors import printable
from taintwise_simulator.reports.draft.draft import Draft, Note


@click.command("init")
@click.option("--image", default="", metavar="NAME[:TAG]", help="With -o helm, the image that you built.")
@partial(with_asker, formats=("table", "json", "yaml", "helm"))
def command(image: str, asker: Asker) -> None:
    """Print a first configuration, drafted from the nodes. Comments say what is left to decide.

    With -o helm, print the chart's values instead, which hold that configuration.
    """
    if image and asker.output != "helm":
        raise BadInput("--image has no effect without -o helm; add that, or remove it")
    draft = asker.ask(DraftConfig(for_chart=asker.output == "helm"))
    if asker.output == "json":
        emit(draft.config, asker.output, lambda _: ())
    else:
        lines = _values(draft, image) if asker.output == "helm" else _configuration(draft)
        click.echo("\n".join(lines))
    warn(draft.warnings)


_FIRST_KEYS = (
    "id",
    "nodeSelector",
    "nodeNames",
    "name",
    "kind",
    "driver",
    "key",
    "value",
    "minSize",
    "maxSize",
    "hourlyPrice",
    "backend",
)
_LAST_KEYS = ("nodeGroups", "devices")


def _values(draft: Draft, image: str) -> Iterator[str]:
    values, notes = _ordered(draft.chart_values), draft.notes
    if image:
        repository, colon, tag = image.rpartition(":")
        is_tagged = colon and "/" not in tag  # a registry may have a port
        values["image"] = {"repository": repository, "tag": tag} if is_tagged else {"repository": image}
        notes = tuple(note for note in notes if note.key != "image")
    else:
        warn(["image.repository is only an example; give --image, or edit it"])
    yield from _mapping(values, [note for note in notes if note.key in values])
    yield "config:"
    rest = replace(draft, notes=tuple(note for note in notes if note.key not in values))
    yield from (f"  {line}" for line in _configuration(rest))


def _configuration(draft: Draft) -> Iterator[str]:
    config, notes = _ordered(draft.config), [note for note in draft.notes if not note.node_group]
    groups = config.pop("nodeGroups")
    yield from _mapping(config, notes)
    yield "nodeGroups:" if groups else "nodeGroups: []"
    for entry in groups:
        own = list(_mapping(entry, [note for note in draft.notes if note.node_group == entry["id"]]))
        first = next(index for index, line in enumerate(own) if not line.startswith("#"))
        yield from (f"  {line}" for line in (*own[:first], f"- {own[first]}"))
        yield from (f"    {line}" for line in own[first + 1 :])


def _mapping(mapping: dict[str, Any], notes: list[Note]) -> Iterator[str]:
    for key in sorted({*mapping, *(note.key for note in notes)}, key=_place):
        yield from _comments(note.text for note in notes if note.key == key)
        if key in mapping:
            yield from as_yaml({key: mapping[key]}).splitlines()


def _comments(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        lines = textwrap.wrap(printable(text), WIDTH, break_on_hyphens=False, break_long_words=False)
        yield from (f"# {line}" for line in lines)


def _ordered(value: Any) -> Any:
    """The API keeps no order of keys."""
    if isinstance(value, dict):
        return {key: _ordered(value[key]) for key in sorted(value, key=_place)}
    return list(map(_ordered, value)) if isinstance(value, list) else value


def _place(key: str) -> tuple[int, str]:
    return (_FIRST_KEYS.index(key) if key in _FIRST_KEYS else len(_FIRST_KEYS) + (key in _LAST_KEYS)), key
