"""`taintwise init`: writes a draft as YAML, with each note as a comment above its key."""

import textwrap
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import click
import yaml

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.output import emit, warn
from taintwise_server.api.questions.catalog import DraftConfig
from taintwise_server.common.errors import printable
from taintwise_simulator.reports.draft.draft import Draft, Note


@click.command("init")
@partial(with_asker, formats=("table", "json", "yaml"))
def command(asker: Asker) -> None:
    """Print a first configuration, drafted from the nodes. Comments say what is left to decide."""
    draft = asker.ask(DraftConfig())
    if asker.output == "json":
        emit(draft.config, asker.output, lambda _: ())
    else:
        click.echo(commented_yaml(draft), nl=False)
    warn(draft.warnings)


_FIRST_KEYS = ("id", "name", "kind", "driver", "key", "value", "minSize", "maxSize", "hourlyPrice", "backend")
_LAST_KEYS = ("nodeGroups", "devices")
_WIDTH = 100


def commented_yaml(draft: Draft) -> str:
    config = _ordered(draft.config)
    groups = config.pop("nodeGroups")
    lines = [*_mapping(config, [note for note in draft.notes if not note.node_group])]
    lines.append("nodeGroups:" if groups else "nodeGroups: []")
    for entry in groups:
        own = list(_mapping(entry, [note for note in draft.notes if note.node_group == entry["id"]]))
        first = next(index for index, line in enumerate(own) if not line.startswith("#"))
        lines += [f"  {line}" for line in (*own[:first], f"- {own[first]}")]
        lines += [f"    {line}" for line in own[first + 1 :]]
    return "".join(f"{line}\n" for line in lines)


def _mapping(mapping: dict[str, Any], notes: list[Note]) -> Iterator[str]:
    for key in sorted({*mapping, *(note.key for note in notes)}, key=_place):
        yield from _comments(note.text for note in notes if note.key == key)
        if key in mapping:
            yield from _dump({key: mapping[key]}).splitlines()


def _comments(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        lines = textwrap.wrap(printable(text), _WIDTH, break_on_hyphens=False, break_long_words=False)
        yield from (f"# {line}" for line in lines)


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _represent_mapping(dumper: _Dumper, mapping: dict[str, Any]) -> yaml.Node:
    """Short ones stay on one line, so that a node's devices fit on a screen."""
    return dumper.represent_mapping(
        "tag:yaml.org,2002:map", mapping.items(), flow_style=len(str(mapping)) < _WIDTH
    )


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    """YAML's dialects differ on which bare words are numbers or booleans."""
    is_plain = text[:1].isalpha() and len(text) > 1 and text.isprintable()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')


_Dumper.add_representer(dict, _represent_mapping)
_Dumper.add_representer(str, _represent_text)


def _dump(mapping: dict[str, Any]) -> str:
    return yaml.dump(_Block(mapping), Dumper=_Dumper, width=2**20, sort_keys=False)


class _Block(dict[str, Any]):
    """A mapping that never goes on one line."""


_Dumper.add_representer(_Block, _Dumper.represent_dict)


def _ordered(value: Any) -> Any:
    """The API keeps no order of keys."""
    if isinstance(value, dict):
        return {key: _ordered(value[key]) for key in sorted(value, key=_place)}
    return list(map(_ordered, value)) if isinstance(value, list) else value


def _place(key: str) -> tuple[int, str]:
    return (_FIRST_KEYS.index(key) if key in _FIRST_KEYS else len(_FIRST_KEYS) + (key in _LAST_KEYS)), key
