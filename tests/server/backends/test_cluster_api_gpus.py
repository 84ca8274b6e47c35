import pytest

from taintwise_server.backends.cluster_api.capacity import TemplateStatus, declared_by
from taintwise_server.backends.cluster_api.objects import Scalable
from taintwise_simulator.objects.codec import convert
from tests.support.cluster_api import CAPACITY

NVIDIA, H100 = "gpu.nvidia.com", "NVIDIA H100 80GB HBM3"


@pytest.mark.parametrize(
    ("notes", "product", "resources"),
    [
        ({"gpu-type": "h100"}, H100, set()),
        ({"labels": "nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3"}, H100, set()),
        (
            {"gpu-type": "nvidia.com/gpu", "labels": "cluster-api/accelerator=nvidia-tesla-t4"},
            "Tesla T4",
            {"nvidia.com/gpu"},
        ),
        ({"labels": "cluster-api/accelerator=true"}, None, set()),
        ({"dra-driver": "gpu.example.com", "labels": "cluster-api/accelerator=h100"}, None, set()),
    ],
)
def test_annotations_that_name_a_model_get_its_devices(notes, product, resources):
    annotations = {
        CAPACITY + key: value for key, value in ({"dra-driver": NVIDIA, "gpu-count": "2"} | notes).items()
    }
    scalable = convert({"metadata": {"name": "gpu", "annotations": annotations}}, Scalable)

    machine = declared_by(scalable, TemplateStatus(), "amd64")

    named = [device.attributes.get("productName") for _, device in machine.devices()]
    assert [name and name.string for name in named] == [product] * 2
    assert machine.node.allocatable.keys() - {"pods"} == resources
