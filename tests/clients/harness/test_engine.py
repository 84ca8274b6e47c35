"""Each wrong answer of the Engine API fails the check of its method."""

import pytest
from click.testing import CliRunner

from taintwise import messages as pb
from taintwise.harness.__main__ import main
from tests.clients.harness.test_wrong_answers import clear, put
from tests.support.programs import free_port, program
from tests.support.server import Server

WRONG_REPLIES = [
    ("ListNodeGroups", put("node_groups.0.min_size", 11), "gpu has bounds 11 to 10"),
    ("GetTemplate", clear("resource_slices"), "the number of devices is 0, not 8"),
    ("ListDevices", lambda reply: reply.nodes.add().devices.add(), "the list of states"),
    ("Plan", put("pods.0.verdict", pb.VERDICT_FITS_NOW), "the large pod has VERDICT_FITS_NOW"),
    ("CheckDrain", put("nodes.0.removable", True), "[(True, "),
    ("PlaceGang", put("domains.0.count", 2), "the placement is"),
    ("PreviewRules", clear("evictions"), "the list of evictions is []"),
    ("ExplainPod", clear("groups"), "no obstacle names the rule"),
    ("DraftConfig", clear("notes"), "no note or warning names it"),
    ("Diagnose", clear("findings"), "the rule's severity is []"),
    ("ListRepairs", lambda reply: reply.repairs.add(node="stray"), "outside the groups is ['stray']"),
    ("DraftRules", clear("rules"), "the list of selectors is []"),
]


@pytest.mark.parametrize(("method", "edit", "complaint"), WRONG_REPLIES)
def test_a_wrong_reply(interposer, harness, method, edit, complaint):
    interposer.edits[method] = edit

    result = harness("--only", method)

    assert result.exit_code == 1
    assert complaint in result.output


def test_the_engines_own_listener_passes_and_has_no_provider(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    flags = ["--address", address, "--grpcurl", program("grpcurl")]

    with Server(tmp_path, "--example", "--engine-listen", address):
        alone = CliRunner().invoke(main, [*flags, "--engine-only"])
        provider = CliRunner().invoke(main, [*flags, "--only", "Refresh"])

    assert (alone.exit_code, "ok    Plan places" in alone.output) == (0, True), alone.output
    assert "FAIL  Refresh is answered: UNIMPLEMENTED" in provider.output
