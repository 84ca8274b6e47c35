"""The benchmark at its smallest size. Its answers are checked, and never its times."""

import os
import subprocess
import sys

import msgspec
import pytest

from benchmarks.figures import WrongAnswerError
from benchmarks.generator.cluster import SMALLEST_SIZE, Generated
from benchmarks.rows import plan
from benchmarks.stage import Stage
from taintwise_protos.taintwise.v1 import engine_pb2 as pb
from tests.support.programs import ROOT


def test_every_row_gets_right_answers_and_reports_a_figure():
    sizes = ("--nodes", str(SMALLEST_SIZE), "--repeats", "1", "--event-seconds", "1")
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *sizes],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env={**os.environ, "CLUSTER_AUTOSCALER_BIN": ""},
    )
    assert done.returncode == 0, done.stderr
    for start in (
        *(
            "First sync",
            "One loop",
            "A driver's rule",
            "Plan",
            "Expander",
            "Ten times the pods",
            "Placing a gang",
            "500 pod events",
        ),
        *("Provider calls during a relist", "taintwise --help", "autoscaler-loop is not run"),
    ):
        assert any(line.startswith(start) for line in done.stdout.splitlines()), start


def test_a_seed_decides_the_cluster_and_its_pods_have_a_real_size():
    first, again, other = (
        [msgspec.json.encode(obj) for obj in Generated(SMALLEST_SIZE, seed).objects()] for seed in (1, 1, 2)
    )
    assert first == again != other
    pods = [len(body) for body in first if body.startswith(b'{"apiVersion":"v1","kind":"Pod"')]
    assert len(pods) == 30 * SMALLEST_SIZE
    assert 5500 < sum(pods) / len(pods) < 6500


def crowd_one_node(answer):
    placed = [pod for pod in answer.pods if pod.verdict == pb.VERDICT_FITS_NOW]
    for pod in placed:
        pod.node = placed[0].node


def give_up_on_a_pod(answer):
    next(pod for pod in answer.pods if pod.verdict == pb.VERDICT_FITS_NOW).verdict = pb.VERDICT_UNKNOWN


def buy_too_much(answer):
    answer.scale_ups[0].nodes += 100


def test_a_wrong_plan_does_not_count():
    with Stage(Generated(SMALLEST_SIZE, 1, uneven=True)) as stage:
        stage.restart()
        right = stage.engine.Plan(pb.PlanRequest())
    plan.check(stage.cluster, right)
    for spoil in (crowd_one_node, give_up_on_a_pod, buy_too_much, lambda answer: answer.scale_ups.pop()):
        answer = pb.PlanResponse.FromString(right.SerializeToString())
        spoil(answer)
        with pytest.raises(WrongAnswerError):
            plan.check(stage.cluster, answer)
