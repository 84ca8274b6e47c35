import json
import logging
import signal
import sys

import pytest

from taintwise_server.app.logs import JsonFormatter, TextFormatter
from tests.server.app.secured import SecuredServer
from tests.support.manifests import group
from tests.support.programs import is_listening

FORGED = 'a\n2026-01-01 00:00:00,000 INFO group gpu: deleted\r\x1b[2J\u2028"}'


def record(message, *arguments):
    try:
        raise ValueError(FORGED)
    except ValueError:
        return logging.LogRecord("test", logging.ERROR, "", 0, message, arguments, sys.exc_info())


def test_a_users_text_cannot_start_a_line_of_text():
    first, *rest = TextFormatter().format(record("node %s is odd", FORGED)).splitlines()

    assert first.endswith(
        """node a\\n2026-01-01 00:00:00,000 INFO group gpu: deleted\\r\\x1b[2J\\u2028"} is odd"""
    )
    assert rest and all(line.startswith("  | ") and line.isprintable() for line in rest)


def test_json_is_one_line_that_holds_the_text_unchanged():
    line = JsonFormatter().format(record("%d pods left node %s of group %s", 3, FORGED, "gpu"))

    entry = json.loads(line)
    assert line.isprintable()
    assert (entry["level"], entry["node"], entry["group"]) == ("error", FORGED, "gpu")
    assert entry["message"] == f"3 pods left node {FORGED} of group gpu"
    assert "ValueError" in entry["exception"]


@pytest.mark.parametrize(
    ("level", "orders"), [("info", ["group gpu: ordered 2, for a target of 2"]), ("warning", [])]
)
def test_every_line_that_the_server_writes_is_json(tmp_path, level, orders):
    flags = ["--log-format=json", f"--log-level={level}"]
    # gRPC's core must load after the flags are read, as it does for users.
    with SecuredServer(tmp_path, *flags, config={"nodeGroups": [group()]}, objects=[], fresh=True) as server:
        server.call("NodeGroupIncreaseSize", id="gpu", delta=2)
        server.refusal("NodeGroupTargetSize", id=FORGED)
        assert is_listening(server.port)  # a failed handshake, which gRPC's core would report in its own way
        server.process.stop(signal.SIGTERM)

    entries = [json.loads(line) for line in server.process.log.splitlines()]
    assert [entry["message"] for entry in entries if entry.get("group") == "gpu"] == orders
    assert sum(entry["message"].startswith("refused NodeGroupTargetSize") for entry in entries) == 1
