import pytest

from taintwise_protos.taintwise.v1.engine_pb2 import PlanResponse
from taintwise_server.api.questions.mirror import from_message, to_bytes
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import because
from taintwise_simulator.scale_up.report import Plan, PodPlan, ScaleUp, Verdict


@pytest.mark.parametrize("count", [0, 200, 201, 1001])
def test_an_answer_that_is_encoded_in_parts_reads_as_a_whole(count):
    reasons = [(because(Code.NODE_SELECTOR, subject=f"pool={n}"),) for n in range(3)]
    plan = Plan(
        tuple(PodPlan(f"default/p-{n}", Verdict.CANNOT_FIT, reasons[n % 3]) for n in range(count)),
        (ScaleUp("gpu", 2, 5, 16.0),),
        tuple(f"warning {n}" for n in range(count)),
    )

    assert from_message(PlanResponse.FromString(to_bytes(plan, PlanResponse.DESCRIPTOR)), Plan) == plan
