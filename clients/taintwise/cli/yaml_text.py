"""YAML for people to edit, which kubectl, Helm and taintwise all read the same way."""

from typing import Any

import yaml

WIDTH = 100


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _represent_mapping(dumper: _Dumper, mapping: dict[str, Any]) -> yaml.Node:
    """Short ones stay on one line, so that a node's devices fit on a screen."""
    return dumper.represent_mapping(
        "tag:yaml.org,2002:map", mapping.items(), flow_style=len(str(mapping)) < WIDTH
    )


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    """YAML's dialects differ on which bare words are numbers or booleans."""
    is_plain = text[:1].isalpha() and len(text) > 1 and text.isprintable()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')


_Dumper.add_representer(dict, _represent_mapping)
_Dumper.add_representer(str, _represent_text)


def as_yaml(mapping: dict[str, Any]) -> str:
    return yaml.dump(_Block(mapping), Dumper=_Dumper, width=2**20, sort_keys=False)


class _Block(dict[str, Any]):
    """A mapping that never goes on one line."""


_Dumper.add_representer(_Block, _Dumper.represent_dict)
