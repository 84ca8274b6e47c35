"""Colour, progress, completion, and what a command loads."""

import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

from taintwise_server.config import example
from tests.support.programs import TAINTWISE, eventually, program, taintwise
from tests.support.server import Server

PLAIN_ENV = {name: value for name, value in os.environ.items() if "COLOR" not in name} | {"TERM": "xterm"}


class Terminal:
    def __enter__(self):
        self._screen, self.device = pty.openpty()
        self._shown = b""
        return self

    def __exit__(self, *_):
        os.close(self._screen)
        os.close(self.device)

    @property
    def shown(self):
        while select.select([self._screen], [], [], 0.05)[0]:
            self._shown += os.read(self._screen, 2**16)
        return self._shown.decode(errors="replace")


@pytest.mark.parametrize(("env", "is_red"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(env, is_red):
    with Terminal() as terminal:
        subprocess.run([TAINTWISE, "devices", "--example"], stdout=terminal.device, env=PLAIN_ENV | env)

        assert "gpu-a" in terminal.shown
        assert ("31m" in terminal.shown) == is_red


def test_a_slow_load_shows_progress_on_the_terminal_and_leaves_the_answer_clean():
    with Terminal() as terminal:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal.device}
        with subprocess.Popen(
            [TAINTWISE, "devices", "-f", "-"], **pipes, env=PLAIN_ENV, text=True
        ) as process:
            eventually(lambda: "Reading standard input" in terminal.shown, "progress")
            printed, _ = process.communicate(Path(example.CLUSTER).read_text())

    assert printed.startswith("4 devices on 1 node") and "\x1b" not in printed


def complete(line):
    script = f"""eval "$(taintwise completion bash)"
    COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
    _taintwise_completion taintwise; echo "${{COMPREPLY[@]}}" """
    env = os.environ | {"PATH": f"{Path(TAINTWISE).parent}:{os.environ['PATH']}"}
    return subprocess.run(
        [program("bash"), "-c", script], capture_output=True, text=True, env=env
    ).stdout.split()


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("taintwise d", ["devices", "doctor", "drain"]),
        ("taintwise plan --server-c", ["--server-ca", "--server-cert"]),
        ("taintwise plan -o j", ["json"]),
        ("taintwise template --example g", ["gpu"]),
        ("taintwise template --config absent.yaml g", []),
    ],
)
def test_bash_completes(line, offers):
    assert complete(line) == offers


def test_bash_completes_a_servers_groups(tmp_path):
    with Server(tmp_path, "--example") as server:
        assert complete(f"taintwise devices --server {server.address} --group c") == ["cpu"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script(shell):
    assert f"_TAINTWISE_COMPLETE={shell}_complete" in taintwise("completion", shell).stdout


@pytest.mark.parametrize(
    ("command", "heavy"),
    [
        ("--help", {"grpc", "rich", "asyncio", "taintwise_simulator"}),
        ("plan --example", {"grpc", "aiohttp"}),
        ("doctor --example", {"grpc", "aiohttp"}),
    ],
)
def test_a_command_loads_only_what_it_needs(command, heavy):
    script = (
        "import sys; from taintwise.cli.main import main; main(standalone_mode=False); print(*sys.modules)"
    )

    done = subprocess.run([sys.executable, "-c", script, *command.split()], capture_output=True, text=True)

    loaded = set(done.stdout.splitlines()[-1].split())
    assert "click" in loaded and not heavy & loaded
