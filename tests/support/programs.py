"""Finds and runs the real programs that the tests need."""

import functools
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.support import forked

ROOT = Path(__file__).resolve().parents[2]
TAINTWISE = str(Path(sys.executable).with_name("taintwise"))
_CONTROL_PLANE = ("kube-apiserver", "kube-scheduler", "kube-controller-manager")
_CONDA_PACKAGES = {
    "kubectl": "kubernetes-client",
    "helm": "kubernetes-helm",
    **dict.fromkeys(_CONTROL_PLANE, "kubernetes-server"),
}
_handed_out = set()


def program(name, *, as_installed=False):
    """The program's path. Without it the test is skipped, or in CI fails.

    `as_installed` passes over KUBERNETES_BIN_DIR.
    """
    if name in _CONTROL_PLANE and not as_installed and (directory := os.environ.get("KUBERNETES_BIN_DIR")):
        # Falling back on another copy would test a release that nobody asked for.
        path = shutil.which(name, path=directory)
        return os.path.abspath(path) if path else pytest.fail(f"KUBERNETES_BIN_DIR has no executable {name}")
    path = shutil.which(name, path=os.pathsep.join([str(ROOT / ".tools/bin"), os.environ.get("PATH", "")]))
    if path is None:
        package = _CONDA_PACKAGES.get(name, name)
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{name} is missing: install micromamba and run `make tools`, or conda-forge's {package}")
    return path


@functools.cache
def kubernetes_release():
    """Of the tests' control plane, such as (1, 34)."""
    printed = subprocess.check_output([program("kube-apiserver"), "--version"], text=True, timeout=120)
    return tuple(map(int, re.search(r"v(\d+)\.(\d+)", printed).groups()))


def free_port():
    """Below the ephemeral range, so that no outgoing connection takes it before we listen."""
    while True:
        port = 10000 + int.from_bytes(os.urandom(2)) % 22000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(check, what, timeout=60, interval=0.1):
    """Returns the first true result of `check`. The pause between two tries grows up to `interval`."""
    began = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - began
        assert waited < timeout, f"waited {timeout}s for {what}"
        time.sleep(min(0.01 + waited / 5, interval))
    return result


def taintwise(*args, stdin=None):
    """Runs one `taintwise` command to its end, in a process of its own."""
    command = [TAINTWISE, *map(str, args)]
    if not forked.enabled:
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
    with tempfile.TemporaryDirectory() as directory:
        given, out, err = (Path(directory, name) for name in ("in", "out", "err"))
        given.write_text(stdin or "")
        status = forked.Forked(command, given, out, err).wait(120)
        return subprocess.CompletedProcess(command, status, out.read_text(), err.read_text())


class Process:
    """A long-running program that logs to a file, and can be stopped and started again.

    `taintwise` is forked. With `fresh` or `env` it gets a new interpreter, as it does for users.
    """

    def __init__(self, command, log_path, env=None, cwd=None, fresh=False):
        self.command = [str(word) for word in command]
        self.log_path = Path(log_path)
        self._options = {"env": {**os.environ, **(env or {})}, "cwd": cwd}
        self._forks = forked.enabled and self.command[0] == TAINTWISE and not (fresh or env)
        self._popen = None

    def start(self):
        if self._forks:
            streams = os.devnull, self.log_path, self.log_path
            self._popen = forked.Forked(self.command, *streams, cwd=self._options["cwd"])
            return self
        with self.log_path.open("ab") as log:
            self._popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options
            )
        return self

    def stop(self, how=signal.SIGKILL):
        """Returns the exit status."""
        if self._popen is None:
            return None
        self._popen.send_signal(how)
        return self._popen.wait(timeout=60)

    @property
    def pid(self):
        return self._popen.pid

    @property
    def running(self):
        return self._popen is not None and self._popen.poll() is None

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until(self, check, what, timeout=120):
        def alive_and_checked():
            assert self.running, f"{self.command[0]} ended:\n{self.log[-3000:]}"
            return check()

        return eventually(alive_and_checked, what, timeout)
