"""Warns of objects that we do not read although they would change an answer."""

from collections import defaultdict

from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.pod_specs import holds_pod_spec

_PODS = "may stand for pods that the answer lacks; give those as a Job or as Pods"
_NODE_GROUP = "describes nodes that may be added; declare them under nodeGroups, or ask the live cluster"
_GANG = "may tie pods together that the answer takes one by one"
# By kind alone, as several projects use each name. Those for pods need hold no pod template.
_MEANINGS = {
    **dict.fromkeys(("SparkApplication", "ScheduledSparkApplication", "FlinkDeployment"), _PODS),
    **dict.fromkeys(("Workflow", "CronWorkflow", "PipelineRun", "TaskRun", "VirtualMachine"), _PODS),
    **dict.fromkeys(("InferenceService", "LLMInferenceService", "CapacityBuffer"), _PODS),
    **dict.fromkeys(("MachineDeployment", "MachineSet", "MachinePool", "MachineAutoscaler"), _NODE_GROUP),
    **dict.fromkeys(("NodePool", "Provisioner", "ComputeClass", "ContainerNodePool"), _NODE_GROUP),
    **dict.fromkeys(("ClusterConfig", "InstanceGroup", "NodeGroup", "Nodegroup"), _NODE_GROUP),
    "PodGroup": _GANG,
}
_HISTORY = ("ControllerRevision",)  # old copies of another object's template


class LeftOut:
    """One warning for each kind, however many objects it has."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str, str], list[tuple[str, str]]] = defaultdict(list)
        self.config_maps: list[Manifest] = []  # one may be the configuration that doctor checks

    def add(self, manifest: Manifest, description: str, place: str) -> None:
        kind = manifest["kind"]
        if kind == "ConfigMap":
            self.config_maps.append(manifest)
        meaning = _MEANINGS.get(kind) or (kind not in _HISTORY and holds_pod_spec(manifest) and _PODS)
        if meaning:
            self._found[kind, str(manifest.get("apiVersion"))[:253], meaning].append((place, description))

    def warnings(self) -> list[str]:
        warnings = []
        for (kind, version, meaning), ((place, first), *others) in self._found.items():
            more = f", like {len(others)} more," if others else ""
            warnings.append(
                f"{place}: {first}{more} is left out: taintwise reads no {kind} of {version}. It {meaning}"
            )
        return warnings
