"""The pruned search against trying every combination."""

from collections import Counter
from itertools import combinations, product

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.simulator.scheduling.cases import judged_claim, request
from tests.support.manifests import DRIVER, resource_slice

# A device is its model, its NUMA node and its use of one shared counter. A request is a model and a count.
devices = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2), st.integers(0, 2)), min_size=2, max_size=6)
requests = st.lists(st.tuples(st.sampled_from([None, None, 0, 1]), st.integers(1, 3)), min_size=1, max_size=3)
constraints = st.tuples(st.sampled_from([None, "matchAttribute", "distinctAttribute"]), st.integers(0, 2))


def is_possible(devices, requests, constraint, slots):
    kind, first = constraint
    choices = [
        combinations([i for i, device in enumerate(devices) if model in (None, device[0])], count)
        for model, count in requests
    ]
    for choice in product(*choices):
        taken = Counter(index for indexes in choice for index in indexes)
        numas = [devices[index][1] for indexes in choice[first:] for index in indexes]
        holds = {
            None: True,
            "matchAttribute": len(set(numas)) <= 1,
            "distinctAttribute": len(set(numas)) == len(numas),
        }
        if holds[kind] and max(taken.values()) == 1 and sum(devices[index][2] for index in taken) <= slots:
            return True
    return False


def counter(amount):
    return {"slots": {"value": str(amount)}}


@settings(max_examples=500, deadline=None, derandomize=True)
@given(devices, requests, constraints, st.integers(2, 8))
def test_the_search_finds_an_allocation_exactly_when_there_is_one(devices, requests, constraint, slots):
    published = [
        {
            "name": f"gpu-{index}",
            "attributes": {"model": {"int": model}, "numa": {"int": numa}},
            "consumesCounters": [{"counterSet": "card", "counters": counter(use)}] if use else [],
        }
        for index, (model, numa, use) in enumerate(devices)
    ]
    slice_ = resource_slice("n", published)
    slice_["spec"]["sharedCounters"] = [{"name": "card", "counters": counter(slots)}]
    asked = [
        request(
            f"r{index}",
            "true" if model is None else f"device.attributes['{DRIVER}'].model == {model}",
            count=count,
        )
        for index, (model, count) in enumerate(requests)
    ]
    kind, names = constraint[0], [each["name"] for each in asked[constraint[1] :]]
    written = [{kind: f"{DRIVER}/numa", "requests": names}] if kind and names else []

    judgement = judged_claim(None, *asked, others=[slice_], constraints=written)

    assert judgement.fit == ("FITS" if is_possible(devices, requests, constraint, slots) else "DOES_NOT_FIT")
