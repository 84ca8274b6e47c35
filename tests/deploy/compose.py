"""Runs the services of docker-compose.yml as local processes, in the order of their dependencies."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.deploy.local import Localiser
from tests.support.autoscaler import autoscaler_binary
from tests.support.programs import ROOT, TAINTWISE, Process, eventually, program

_MOST_RESTARTS = 5
_NO_PROXY = {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


def compose_services():
    command = [program("docker-compose"), "--file", ROOT / "docker-compose.yml", "config", "--format=json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


class LocalCompose(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory, self.services = directory, compose_services()
        self.local = Localiser(self.services)
        self.processes, self._restarts = {}, Counter()

    def up(self, name):
        if name in self.processes:
            return
        for other, need in self.services[name].get("depends_on", {}).items():
            self.up(other)
            if need["condition"] == "service_healthy":
                self.wait_for(partial(self._is_healthy, other), f"{other} to be healthy")
            elif need["condition"] == "service_completed_successfully":
                self.finish(other)
        self.start(name)

    def start(self, name):
        """Without its dependencies."""
        log = self.directory / f"{name}.log"
        self.processes[name] = Process(self._command(name), log, _NO_PROXY, self.directory).start()
        self.callback(self.processes[name].stop)

    def finish(self, name):
        """Returns the log of a service that ends well."""
        process = self.processes[name]
        self.wait_for(lambda: not process.running, f"{name} to end")
        assert process.stop() == 0, process.log
        return process.log

    def run(self, name, *args):
        """As `docker compose run --no-deps` does."""
        done = subprocess.run(self._command(name, args), capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def wait_for(self, check, what):
        """Meanwhile it restarts the services that ask for that."""

        def supervised():
            for name, process in self.processes.items():
                if "restart" in self.services[name] and not process.running:
                    self._restarts[name] += 1
                    assert self._restarts[name] <= _MOST_RESTARTS, f"{name}:\n{process.log[-3000:]}"
                    process.start()
            return check()

        return eventually(supervised, what, timeout=330, interval=0.5)

    def _is_healthy(self, name):
        _, *check = self.services[name]["healthcheck"]["test"]
        return subprocess.run(self._localised(name, check), capture_output=True, timeout=120).returncode == 0

    def _command(self, name, args=None):
        service = self.services[name]
        command = self._localised(name, [*service["entrypoint"], *(args or service["command"])])
        return command + ([f"--grpcurl={program('grpcurl')}"] if name == "harness" else [])

    def _localised(self, name, words):
        mounts = {
            volume["target"]: Path(self.directory, volume["source"])  # a bind mount's source is absolute
            for volume in self.services[name].get("volumes", ())
        }
        return [_executable(words[0]), *self.local.words(words[1:], mounts)]


def _executable(name):
    if name == "/cluster-autoscaler":
        return autoscaler_binary()
    # The file's flags are for the release of its images.
    return {"python": sys.executable, "taintwise": TAINTWISE}.get(name) or program(name, as_installed=True)
