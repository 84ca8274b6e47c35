"""Reads the cluster view over HTTPS."""

import http.client
import json
import ssl

from tests.support.programs import free_port
from tests.support.server import Server

NODES = "/api/v1/nodes"
SLICES = "/apis/resource.k8s.io/v1/resourceslices"


class ViewServer(Server):
    def __init__(self, directory, *flags, **options):
        self.handover, self.view_port = directory / "handover", free_port()
        listeners = [
            "--view-listen",
            f"127.0.0.1:{self.view_port}",
            "--expander-listen",
            f"127.0.0.1:{free_port()}",
        ]
        super().__init__(directory, "--autoscaler-dir", self.handover, *listeners, *flags, **options)

    def open(self, path, method="GET", timeout=60):
        """The response, with redirects not followed."""
        context = ssl.create_default_context(cafile=self.handover / "tls.crt")
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.view_port, context=context, timeout=timeout
        )
        connection.request(method, path, headers={"Connection": "close"})
        return connection.getresponse()

    def list(self, path):
        with self.open(path) as response:
            return json.load(response)

    def watch(self, path, parameters=""):
        return Watch(self.open(f"{path}?watch=true&allowWatchBookmarks=true&{parameters}"))


class Watch:
    def __init__(self, response):
        self._response = response

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._response.close()

    def __iter__(self):
        return map(json.loads, iter(self._response.readline, b""))

    def until(self, wanted):
        """The events up to the first that is wanted, and that one."""
        events = []
        for event in self:
            events.append(event)
            if wanted(event):
                return events
        raise AssertionError(f"the watch ended after {events}")

    def until_bookmark(self):
        return self.until(lambda event: event["type"] == "BOOKMARK")


def ready_condition(node):
    return next(condition for condition in node["status"]["conditions"] if condition["type"] == "Ready")


def shown_state(node):
    ready = ready_condition(node)
    if ready.get("reason") == "TaintwiseNodeStarting":
        return "starting"
    return "atypical" if ready["lastTransitionTime"].startswith("2999") else "typical"
