"""A stock cluster-autoscaler, on the flags that taintwise wrote for it."""

import functools
import os
import re
import subprocess
import urllib.request

import pytest

from tests.support.programs import Process, free_port

# Its own defaults would make each test take a quarter of an hour.
HURRY = (
    "--scan-interval=1s",
    "--scale-down-unneeded-time=3s",
    "--scale-down-delay-after-add=0s",
    "--scale-down-delay-after-failure=0s",
    "--node-delete-delay-after-taint=1s",
    "--unremovable-node-recheck-timeout=1s",
)
# Longer than any test: unneeded nodes stay, so a useless purchase cannot be undone unseen.
KEEP_NODES = "--scale-down-unneeded-time=1h"


def autoscaler_binary():
    path = os.environ.get("CLUSTER_AUTOSCALER_BIN")
    if not path:
        pytest.skip(
            "set CLUSTER_AUTOSCALER_BIN to the official image's /cluster-autoscaler; see docs/contributing.md"
        )
    return path


@functools.cache
def autoscaler_release():
    """Such as "1.36". It has no flag that prints this, but logs it before it checks anything else."""
    with subprocess.Popen(
        [autoscaler_binary(), "--v=1", "--address=127.0.0.1:0", f"--kubeconfig={os.devnull}/none"],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        found = (re.search(r"Cluster Autoscaler (\d+\.\d+)", line) for line in process.stderr)
        release = next(filter(None, found))[1]
        process.kill()
    return release


class Autoscaler(Process):
    def __init__(self, directory, flags):
        self.port = free_port()
        command = [autoscaler_binary(), *flags, f"--address=127.0.0.1:{self.port}", "--v=4"]
        super().__init__(command, directory / "autoscaler.log")

    def metric(self, pattern):
        """The sum of the samples whose name and labels match."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port}/metrics", timeout=30) as response:
                page = response.read().decode()
        except OSError:
            return 0
        return sum(float(value) for value in re.findall(rf"^cluster_autoscaler_{pattern} (\S+)$", page, re.M))

    @property
    def loops(self):
        """Only those that got as far as judging the pending pods."""
        return self.metric(r'function_duration_seconds_count\{function="filterOutSchedulable"\}')

    def wait_for_loops(self, count):
        """Shows that it is alive and deciding, so that "nothing happened" means something."""
        goal = self.loops + count
        self.wait_until(lambda: self.loops >= goal, f"{count} loops of the autoscaler", timeout=180)
