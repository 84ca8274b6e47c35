"""Driver-wide rules that come and go. Without the expander, which could hide a mistake of the view."""

import pytest

from tests.support.manifests import DRIVER, claim_template, rule
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler

FREEZE = rule("freeze", driver=DRIVER)
TOLERANT = claim_template("tolerant", tolerations=[{"key": "example.com/freeze", "operator": "Exists"}])


def lift(rig):
    rig.api.delete("DeviceTaintRule", "freeze")


def test_only_the_pods_that_tolerate_a_rule_get_a_node_from_zero(rig):
    rig.api.create(FREEZE, TOLERANT)
    rig.serve(simulated_group())
    rig.autoscale(expander=False)

    rig.deploy(16, "intolerant")
    rig.deploy(8, claim="tolerant")

    rig.wait_until_bound(8)
    assert rig.outcome() == (1, 8)
    assert rig.bound("intolerant") == []


def test_a_rule_lifted_at_size_zero(rig):
    rig.api.create(FREEZE)
    rig.serve(simulated_group())
    rig.autoscale(expander=False)
    rig.deploy(4)
    assert rig.outcome() == (0, 0)

    lift(rig)

    rig.wait_until_bound(4)
    assert rig.outcome() == (1, 4)


def test_a_rule_lifted_after_the_last_node_has_left(rig):
    rig.api.create(FREEZE)
    rig.serve(simulated_group(initial=1))
    rig.autoscale(expander=False, scale_down=True)
    rig.wait_for(lambda: not rig.nodes(), "the node that it copied to go")
    rig.deploy(6)
    assert rig.outcome() == (0, 0)

    lift(rig)

    rig.wait_until_bound(6)
    assert rig.outcome() == (1, 6)


def test_a_rule_lifted_in_the_middle_of_a_scale_up(rig):
    rig.api.create(FREEZE, TOLERANT)
    rig.serve(simulated_group(boot="8s"))
    rig.autoscale(expander=False)
    rig.deploy(8, "tolerant", claim="tolerant")
    rig.deploy(8)
    rig.wait_for(rig.ordered, "the first order")

    lift(rig)

    rig.wait_until_bound(8)
    rig.wait_until_bound(8, "tolerant")
    assert rig.outcome() == (2, 8)


def test_a_rule_that_flaps(rig):
    rig.api.create(FREEZE)
    rig.serve(simulated_group(initial=1))
    rig.autoscale(expander=False)
    rig.deploy(24)

    for _ in range(6):
        lift(rig)
        rig.autoscaler.wait_for_loops(1)
        rig.api.create(FREEZE)
        rig.autoscaler.wait_for_loops(2)
    lift(rig)

    rig.wait_until_bound(24)
    assert rig.outcome() == (2, 24)
