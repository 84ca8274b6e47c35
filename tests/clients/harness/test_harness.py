import subprocess
import sys

import pytest

from taintwise.harness.grpcurl import Grpcurl
from tests.support.programs import free_port, program
from tests.support.server import Server


def run_as_a_program(*flags):
    command = [sys.executable, "-m", "taintwise.harness", "--grpcurl", program("grpcurl"), *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def sizes_and_machines(server):
    return {
        id_: (server.target(id_), [m.id for m in server.instances(id_)]) for id_ in ("gpu", "slow", "x-full")
    }


def test_the_example_passes(tmp_path):
    with Server(tmp_path, "--example") as example:
        done = run_as_a_program("--address", example.address)

    assert done.returncode == 0, done.stdout + done.stderr
    assert (
        "ok    NodeGroupTemplateNodeInfo has one Node in both fields, and whole pools (gpu)\n" in done.stdout
    )


@pytest.mark.parametrize("flags", [[], ["--proto"]], ids=["reflection", "proto"])
def test_every_rpc_that_reflection_lists_is_called_and_nothing_changes(server, interposer, harness, flags):
    grpcurl = Grpcurl(program("grpcurl"), server.address, ["-plaintext"], by_reflection=True)
    listed = {method for service in grpcurl.list() for method in grpcurl.list(service)}
    reflective = {method for method in listed if method.startswith("grpc.reflection.")}
    before = sizes_and_machines(server)

    result = harness(*flags)

    assert result.exit_code == 0, result.output
    assert len(listed) > 15 and listed - reflective <= interposer.called
    assert any(method.startswith("grpc.reflection.") for method in interposer.called) == (not flags)
    assert sizes_and_machines(server) == before


def test_a_server_that_is_not_there_fails():
    done = run_as_a_program("--address", f"127.0.0.1:{free_port()}", "--timeout", "1", "--only", "Refresh")

    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.startswith("FAIL  Refresh is answered: ")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--grpcurl", "no-such-grpcurl"], "install conda-forge's grpcurl"),
        (["--only", "Nothing"], "no check has 'Nothing'"),
        (["--cert", __file__], "--cert and --key go together"),
    ],
)
def test_bad_usage(harness, flags, complaint):
    result = harness(*flags)

    assert result.exit_code == 2
    assert complaint in result.output
