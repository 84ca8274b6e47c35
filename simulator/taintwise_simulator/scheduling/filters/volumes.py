"""What a pod's volumes ask of a node."""

from collections.abc import Iterator

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.pod_requirements import NodeRestriction
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.selectors import NodeSelector
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.storage import PersistentVolume, PersistentVolumeClaim


def volume_conditions(pod: Pod, snapshot: Snapshot) -> Iterator[NodeRestriction | Reason]:
    """The node affinity of bound volumes, and why the others cannot be used."""
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim or volume.ephemeral:
            source = volume.persistent_volume_claim
            key = object_key(pod.namespace, source.claim_name if source else f"{pod.name}-{volume.name}")
            claim = snapshot.of(PersistentVolumeClaim).get(key)
            if claim is None and source:
                yield because(Code.MISSING_OBJECT, subject=f"PersistentVolumeClaim {key}")
            elif claim and claim.metadata.deletion_timestamp:
                yield because(
                    Code.UNUSABLE_CLAIM, subject=f"PersistentVolumeClaim {key}", detail="is being deleted"
                )
            elif claim is None or not claim.spec.volume_name:
                yield because(
                    Code.NOT_MODELLED, detail=f"where volume {volume.name}, which is not bound yet, can go"
                )
            elif condition := _bound_condition(claim.spec.volume_name, volume.name, snapshot):
                yield condition


def _bound_condition(name: str, name_in_pod: str, snapshot: Snapshot) -> NodeRestriction | Reason | None:
    volume = snapshot.of(PersistentVolume).get(name)
    if volume is None:
        return because(Code.MISSING_OBJECT, subject=f"PersistentVolume {name}")
    required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
    if required is None:
        return None
    return NodeRestriction(
        required, because(Code.VOLUME_AFFINITY, subject=f"volume {name_in_pod}", detail=_spelt(required))
    )


def _spelt(selector: NodeSelector) -> str:
    """A CSI driver's own label is easy to leave out of a declaration, so the reason names it."""
    terms = (
        " and ".join(
            f"{each.key} {each.operator} [{', '.join(each.values)}]"
            if each.values
            else f"{each.key} {each.operator}"
            for each in (*term.match_expressions, *term.match_fields)
        )
        for term in selector.node_selector_terms
    )
    return ", or ".join(filter(None, terms)) or "what no node has"
