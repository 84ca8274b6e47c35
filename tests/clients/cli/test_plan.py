import json

from tests.support.manifests import pod, workload
from tests.support.programs import taintwise


def plan(*objects, flags=()):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})
    return taintwise("plan", "--example", "-f", "-", *flags, stdin=listed)


def test_json_has_verdicts_reasons_and_scale_ups():
    done = plan(
        pod("foreign", schedulerName="other"),
        flags=["-o", "json", "--allowed-scheduler-names=default-scheduler"],
    )

    answer = json.loads(done.stdout)
    assert [each["verdict"] for each in answer["pods"]] == ["IGNORED", "FITS_NOW", *["NEEDS_NODES"] * 5]
    assert answer["pods"][0]["reasons"][0].items() >= {"code": "OTHER_SCHEDULER", "subject": "other"}.items()
    assert answer["scaleUps"] == [{"nodeGroup": "gpu", "nodes": 2, "pods": 5, "hourlyCost": 16.0}]


def test_the_table_joins_alike_pods_and_a_pod_that_cannot_fit_is_still_an_answer():
    done = plan(pod("odd", nodeSelector={"a": "[red]\x1b[2J"}))

    assert done.returncode == 0, done.stderr
    assert "default/train-1 and 4 more" in done.stdout
    assert r"gpu: the node lacks the label a=[red]\x1b[2J" in done.stdout


def test_an_absurd_workload_is_bad_input():
    done = plan(workload("Deployment", "huge", 2_000_000_000))

    assert done.returncode == 2
    assert "Deployment default/huge is 2000000000" in done.stderr
