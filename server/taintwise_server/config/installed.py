"""Finds the configuration that an installed `taintwise serve` reads, by way of its Deployment."""

import dataclasses
from collections.abc import Awaitable, Callable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple, TypeAlias

from taintwise_server.common.errors import ClusterError, InputError
from taintwise_server.config.loader import ConfigSource
from taintwise_server.config.schema import Config
from taintwise_simulator.objects.meta import Manifest, object_key
from taintwise_simulator.reports.doctor.deployment import Autoscaler, Flags
from taintwise_simulator.taints.classifier import TaintClassifier

# By kind and namespace/name. Raises ClusterError.
FindManifest: TypeAlias = Callable[[str, str], Awaitable[Manifest | None]]


class Installed(NamedTuple):
    place: str = ""  # where the configuration is, for people
    config: Config | None = None
    problem: str = ""  # why there is none
    is_invalid: bool = False  # it was read, and a server would refuse it


async def read_installed(host: Autoscaler, flags: ConfigSource, find: FindManifest) -> Installed:
    """`host` has our sidecar, with --config. `flags` add to its configuration, as the sidecar's own do."""
    try:
        place, text = await _text_of(host, find)
    except ClusterError as error:
        return Installed(problem=f"the configuration of {host} cannot be read: {error}")
    try:
        return Installed(place, _with_sidecar_flags(flags, host.sidecar or {}, place).parse(text))
    except InputError as error:
        return Installed(place, problem=str(error), is_invalid=True)


async def _text_of(host: Autoscaler, find: FindManifest) -> tuple[str, str]:
    """With its place. Raises ClusterError."""
    path = (host.sidecar or {})["config"][-1]
    for name, key in _mounted_at(await find("Deployment", host.deployment.key) or {}, PurePosixPath(path)):
        config_map = object_key(host.deployment.namespace, name)
        data = (await find("ConfigMap", config_map) or {}).get("data")
        if isinstance(data, dict) and isinstance(data.get(key), str):
            return f"ConfigMap {config_map}", data[key]
        raise ClusterError(f"ConfigMap {config_map} is missing, or has no {key}")
    raise ClusterError(f"{path} comes from no ConfigMap")


def _mounted_at(deployment: Manifest, path: PurePosixPath) -> Iterator[tuple[str, str]]:
    """The ConfigMap's name and its key."""
    pod = deployment.get("spec", {}).get("template", {}).get("spec", {})
    volumes = {volume.get("name"): volume.get("configMap") for volume in pod.get("volumes", ())}
    for container in (*pod.get("initContainers", ()), *pod.get("containers", ())):
        for mount in container.get("volumeMounts", ()):
            source, folder = volumes.get(mount.get("name")), mount.get("mountPath", "")
            if source and folder and path.is_relative_to(folder):
                file = str(mount.get("subPath", "") / path.relative_to(folder))
                renamed = {item.get("path"): item.get("key") for item in source.get("items", ())}
                yield source.get("name", ""), renamed.get(file, file)


def _with_sidecar_flags(source: ConfigSource, flags: Flags, place: str) -> ConfigSource:
    def values(*names: str) -> tuple[str, ...]:
        return tuple(
            word for name in names for value in flags.get(name, ()) for word in value.split(",") if word
        )

    taints = TaintClassifier(
        source.taints.startup + values("startup-taint", "ignore-taint"),
        source.taints.startup_prefixes + values("startup-taint-prefix"),
        source.taints.status + values("status-taint"),
        source.taints.status_prefixes + values("status-taint-prefix"),
    )
    return dataclasses.replace(
        source,
        path=place,
        taints=taints,
        allowed_scheduler_names=source.allowed_scheduler_names + values("allowed-scheduler-names"),
        bypassed_scheduler_names=source.bypassed_scheduler_names + values("bypassed-scheduler-names"),
    )
