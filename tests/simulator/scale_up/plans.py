from collections import Counter

from taintwise_simulator.scale_up.plan import plan
from tests.support.engine import cluster_of, node_group
from tests.support.manifests import claim_template, device_class, group, pod

BASICS = (device_class(), claim_template(), *(claim_template(f"{n}-gpus", count=n) for n in (2, 4, 8)))


def planned(*objects, **options):
    return plan(cluster_of(*BASICS, *objects, **options))


def gpu_pods(count, name="p", claim="one-gpu", **spec):
    return [pod(f"{name}-{index}", claim=claim, **spec) for index in range(count)]


def offer(id_="gpu", devices=8, price=None, state=None, **entry):
    """`state` has fields of the NodeGroup."""
    return node_group(group(id_, devices=devices, hourlyPrice=price, **entry), **(state or {}))


def bought(result):
    return {scale_up.node_group: scale_up.nodes for scale_up in result.scale_ups}


def verdicts(result):
    return dict(Counter(str(each.verdict) for each in result.pods))


def codes(pod_plan):
    return [str(reason.code) for reason in pod_plan.reasons]
