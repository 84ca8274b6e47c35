"""The command line, from the start of the process to its end."""

import json

from benchmarks.figures import Measure, Sample, require
from benchmarks.meters import timed
from tests.support.programs import taintwise

HELP = Measure("taintwise --help", "s", at_most=0.3)
OFFLINE = Measure("taintwise plan --example", "s", at_most=1)


def sample() -> Sample:
    help_seconds, helped = timed(lambda: taintwise("--help"))
    require("plan" in helped.stdout, "the help lists the commands")
    plan_seconds, planned = timed(lambda: taintwise("plan", "--example"))
    groups = [
        up["nodeGroup"] for up in json.loads(taintwise("plan", "--example", "-o", "json").stdout)["scaleUps"]
    ]
    require(groups and all(group in planned.stdout for group in groups), "the example's plan adds nodes")
    return {HELP: help_seconds, OFFLINE: plan_seconds}
