"""The Engine API's PlaceGang, for a Job whose pods each claim a GPU and must share a block."""

from benchmarks.figures import Measure, Sample, require
from benchmarks.generator.cluster import GANG
from benchmarks.meters import timed
from benchmarks.stage import PATIENCE, Stage
from taintwise_protos.taintwise.v1 import engine_pb2 as pb

TIME = Measure("Placing a gang", "s", at_most=1, grows=True)


def sample(stage: Stage) -> Sample:
    stage.catch_up()
    request = pb.PlaceGangRequest(kind=GANG.kind, name=GANG.name, namespace=GANG.namespace)
    seconds, placement = timed(lambda: stage.engine.PlaceGang(request, timeout=PATIENCE))
    hosts = {host.name: host for host in stage.cluster.hosts}
    seats = {hosts[domain.values[-1]]: domain.count for domain in placement.domains}
    require(placement.fits and sum(seats.values()) == stage.cluster.gang_size, "every pod has a place")
    require(len({host.block for host in seats}) == 1, "the gang is in one block")
    for host, pods in seats.items():
        require(GANG.suits(host.group) and pods <= host.free_seats, f"{host.name} has {pods} usable GPUs")
        require(pods * GANG.total_millicores <= host.free_millicores, f"{host.name} has CPU for {pods} pods")
    return {TIME: seconds}
