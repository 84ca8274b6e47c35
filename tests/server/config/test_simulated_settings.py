import pytest

from taintwise_simulator.objects.field_errors import FieldError
from tests.support.manifests import group, taint
from tests.support.runtimes import config_of


@pytest.mark.parametrize(
    ("simulated", "field"),
    [
        ({"absentDrivers": ["other.example.com"]}, "absentDrivers"),
        ({"absentResources": ["cpu"]}, "absentResources"),
        ({"lateLabels": ["undeclared"], "labelTime": "1s"}, "lateLabels"),
        ({"lateLabels": ["pool"]}, "labelTime"),
        ({"bootTaints": [{"key": "agent"}]}, "startupTime"),
        ({"bootTaints": [{"key": "two words"}], "startupTime": "1s"}, "bootTaints[0].key"),
        ({"bootTaints": [{"key": "declared"}], "startupTime": "1s"}, "bootTaints[0].key"),
        ({"csiDrivers": [{"name": "disk", "topology": {"zone": "a b"}}]}, "csiDrivers[0].topology.zone"),
    ],
)
def test_a_way_to_boot_that_could_not_work_is_refused(simulated, field):
    with pytest.raises(FieldError) as caught:
        config_of(nodeGroups=[group(taints=[taint("declared")], simulated=simulated)])

    assert caught.value.field == f"nodeGroups[0].simulated.{field}"
