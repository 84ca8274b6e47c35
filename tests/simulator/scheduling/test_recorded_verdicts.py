"""400 generated cases, each one node and one pod, with whether kube-scheduler 1.34.3 bound the pod."""

import json
import lzma
from pathlib import Path

import pytest

from taintwise_simulator.scale_up.plan import plan
from tests.support.engine import cluster_of
from tests.support.programs import taintwise


@pytest.fixture(scope="module")
def cases():
    with lzma.open(Path(__file__).with_name("scheduler-verdicts.jsonl.xz")) as lines:
        return [json.loads(line) for line in lines]


def expected(cases):
    return {f"default/{case['name']}": "FITS_NOW" if case["fits"] else "CANNOT_FIT" for case in cases}


def test_each_case_alone_gets_the_schedulers_verdict(cases):
    plans = [plan(cluster_of(*case["objects"])) for case in cases]

    assert len(cases) == 400
    assert {pod.pod: pod.verdict for each in plans for pod in each.pods} == expected(cases)


def test_the_command_agrees_on_all_cases_as_one_cluster(cases):
    objects = {
        "apiVersion": "v1",
        "kind": "List",
        "items": [obj for case in cases for obj in case["objects"]],
    }

    done = taintwise("plan", "-f", "-", "-o", "json", stdin=json.dumps(objects))

    assert done.returncode == 0, done.stderr
    assert {pod["pod"]: pod["verdict"] for pod in json.loads(done.stdout)["pods"]} == expected(cases)
