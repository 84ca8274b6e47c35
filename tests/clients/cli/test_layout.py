"""On a narrow terminal every name stays whole, and nothing is lost."""

import re

import pytest

from taintwise.cli.layout import wrap
from taintwise.cli.output import table, text
from tests.clients.cli.running import printed, saved
from tests.server.api.engine import scene

NODE = "ip-10-120-33-201.eu-central-1.compute.internal"
POD = "research-vision/llama-finetune-70b-worker-7d9f8c6b5-x2x9q"
WHY = f"node {NODE} and 11 more: 8 of 8 devices have the taint gpu.nvidia.com/xid=79:NoSchedule"


@pytest.mark.parametrize("width", [62, 80, 100, 140, 400])
def test_a_table_keeps_its_words_within_the_width(width):
    rows = [(POD, "NEEDS_NODES", NODE, WHY), ("", "", "", "a second reason"), ("a/b", "FITS_NOW", "n", "-")]

    lines = [line.plain for line in table(("POD", "VERDICT", "NODE", "WHY"), rows).lines(width)]

    assert max(map(len, lines)) <= width
    assert {word for row in rows for cell in row for word in cell.split()} - {"-"} <= {
        *" ".join(lines).split()
    }


def test_columns_without_room_go_below_their_row():
    lines = table(("POD", "NODE"), [(POD, NODE)]).lines(80)

    assert [line.plain for line in lines] == ["POD", POD, f"    NODE: {NODE}"]


def test_a_word_wider_than_the_terminal_is_left_whole():
    assert [line.plain for line in wrap(text(f"  see {NODE} now"), 20)] == ["  see", f"  {NODE}", "  now"]


@pytest.mark.parametrize(
    "command",
    ["groups", "template gpu", "devices", "devices {node}", "plan", "drain {node}", "explain five", "doctor"],
)
def test_no_command_breaks_a_name_at_80_columns(command, tmp_path, monkeypatch):
    cluster = saved(tmp_path / "cluster.json", scene.objects())
    cluster.write_text(cluster.read_text().replace('"a"', f'"{NODE}"'))
    words = [
        *command.format(node=NODE).split(),
        "-f",
        cluster,
        "--config",
        saved(tmp_path / "c", scene.CONFIG),
    ]
    piped = printed(*words)
    for name, value in {"TTY_COMPATIBLE": "1", "COLUMNS": "80", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)

    shown = re.sub(r"\x1b\[[\d;]*m", "", printed(*words))

    assert max(map(len, shown.splitlines())) <= 80
    assert {word for word in piped.split() if not word.isupper()} - {"-"} <= set(shown.split())
