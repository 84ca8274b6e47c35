"""A server with every listener, and its probes and metrics as an operator reads them."""

import http.client
import json

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import eventually, free_port
from tests.support.view import ViewServer


def get(port, path):
    """The status and the body. Status 0 if nothing listens."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    except ConnectionError:
        return 0, ""
    finally:
        connection.close()


def grpc_health(channel, service=""):
    request = health_pb2.HealthCheckRequest(service=service)
    reply = health_pb2_grpc.HealthStub(channel).Check(request, timeout=60)
    return reply.ServingStatus.Name(reply.status)


class ObservedServer(ViewServer):
    def __init__(self, directory, *flags, **options):
        self.metrics_port = free_port()
        super().__init__(directory, f"--metrics-listen=127.0.0.1:{self.metrics_port}", *flags, **options)

    def probe(self, path):
        return get(self.metrics_port, path)[0]

    def report(self):
        return json.loads(get(self.metrics_port, "/readyz")[1])

    def faults(self, area):
        """By subject, the message."""
        return {f["subject"]: f["message"] for f in self.report()["faults"] if f["area"] == area}

    def latest(self, area):
        return {h["subject"]: h["message"] for h in self.report()["latest"] if h["area"] == area}

    def families(self, holding=""):
        """Of the lines that hold this text: parsing a whole page is slow."""
        lines = get(self.metrics_port, "/metrics")[1].split("\n")
        return list(text_string_to_metric_families("\n".join(line for line in lines if holding in line)))

    def metric(self, name, **labels):
        """The sum of the samples with these labels, or None if there is none."""
        samples = [sample for family in self.families(f"taintwise_{name}") for sample in family.samples]
        values = [
            s.value for s in samples if s.name == f"taintwise_{name}" and labels.items() <= s.labels.items()
        ]
        return sum(values) if values else None

    def wait_for_state(self, state):
        """Until the probe, gRPC health and the metrics all show it."""
        ready = state == "READY"
        expected = (state, 200 if ready else 503, "SERVING" if ready else "NOT_SERVING", ready, not ready)

        def shown():
            own = (self.report()["state"], self.probe("/readyz"), grpc_health(self.channel))
            return (*own, self.metric("ready"), self.metric("snapshot_stale"))

        self.process.wait_until(lambda: shown() == expected, f"the state {state}")

    def wait_for_reloads(self, count, result="applied", **labels):
        eventually(
            lambda: self.metric("reloads_total", result=result, **labels) >= count, f"a reload {result}"
        )

    def delete(self, name, group="gpu"):
        """The status code of the refusal, or OK."""
        refusal = self.refusal("NodeGroupDeleteNodes", id=group, nodes=[{"name": name}])
        return refusal[0] if refusal else grpc.StatusCode.OK
