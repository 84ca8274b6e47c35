"""Asks a running `taintwise serve --example` some questions. Its address is the optional argument."""

import asyncio
import sys

import taintwise
from taintwise import messages

FREEZE = """
apiVersion: resource.k8s.io/v1
kind: DeviceTaintRule
metadata: {name: freeze}
spec:
  deviceSelector: {driver: gpu.example.com}
  taint: {key: example.com/freeze, effect: NoSchedule}
"""


def show_plans(address: str) -> None:
    with taintwise.Client(address) as client:
        for scale_up in client.plan().scale_ups:
            print(f"now: add {scale_up.nodes} nodes to {scale_up.node_group} for {scale_up.pods} pods")

        frozen = client.plan(objects=FREEZE)
        stuck = [pod for pod in frozen.pods if pod.verdict == messages.VERDICT_CANNOT_FIT]
        print(f"with a freeze: {len(stuck)} pods cannot fit, and {len(frozen.scale_ups)} groups grow")

        try:
            client.get_template("tpu")
        except taintwise.NotFoundError as error:
            print(f"tpu: {error}")


async def show_templates(address: str) -> None:
    async with taintwise.AsyncClient(address) as client:
        groups = (await client.list_node_groups()).node_groups
        for template in await asyncio.gather(*(client.get_template(group.id) for group in groups)):
            added = [taint.key for taint in template.taints if taint.action == messages.TAINT_ACTION_ADDED]
            print(f"a new node of {template.node_group} gets from rules: {', '.join(added) or 'no taint'}")


if __name__ == "__main__":
    server = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:8086"
    show_plans(server)
    asyncio.run(show_templates(server))
