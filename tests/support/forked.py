"""Starts `taintwise` by forking a process that has imported it. Imports take most of a short run."""

import multiprocessing
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_context = multiprocessing.get_context("forkserver")
enabled = False


def enable(root):
    """The tests turn it on. The benchmarks, which measure start-up and memory, do not."""
    global enabled
    enabled = True
    ours = [
        ".".join(path.relative_to(root / folder).with_suffix("").parts)
        for folder in ("server", "clients")
        for path in sorted((root / folder).rglob("[!_]*.py"))
    ]
    # Each child runs the script that started the tests, short of its main(), and so imports pytest.
    _context.set_forkserver_preload(["pytest", *ours])


class Forked:
    """As much of Popen as the tests use. The three streams are paths."""

    def __init__(self, command, stdin, stdout, stderr, cwd=None):
        self._command = command
        streams = [os.fspath(path) for path in (stdin, stdout, stderr)]
        for path in streams[1:]:
            Path(path).touch()
        self._process = _context.Process(
            target=_run, args=(command, streams, dict(os.environ), cwd or Path.cwd()), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, how):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, how)

    def wait(self, timeout):
        self._process.join(timeout)
        if self.poll() is None:
            self._process.kill()
            raise subprocess.TimeoutExpired(self._command, timeout)
        return self.poll()


def _run(command, streams, environment, cwd):
    from taintwise.cli.main import main

    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command
    with open(0) as sys.stdin:
        main(prog_name="taintwise")
