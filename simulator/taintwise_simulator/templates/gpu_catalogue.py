"""NVIDIA's data-centre GPUs, whole, as its DRA driver describes them."""

import re
from typing import NamedTuple

# Read from the ResourceSlices of live EC2 instances.
_KARPENTER = "github.com/aws/karpenter-provider-aws 1.15, pkg/providers/drametadata"
# The driver and nvidia-smi both read NVML. Where both are known, the driver's memory is up to 2% less.
_NVML = "name and memory as nvidia-smi prints them; developer.nvidia.com/cuda-gpus"


class GpuModel(NamedTuple):
    product_name: str
    architecture: str
    compute_capability: str
    memory: str
    source: str
    brand: str = "Nvidia"


CATALOGUE = {
    "v100-32gb": GpuModel("Tesla V100-SXM2-32GB", "Volta", "7.0.0", "32Gi", _KARPENTER, "Tesla"),
    "t4": GpuModel("Tesla T4", "Turing", "7.5.0", "15Gi", _KARPENTER),
    "t4g": GpuModel("NVIDIA T4G", "Turing", "7.5.0", "15Gi", _KARPENTER),
    "a10": GpuModel("NVIDIA A10", "Ampere", "8.6.0", "23028Mi", _NVML),
    "a10g": GpuModel("NVIDIA A10G", "Ampere", "8.6.0", "23028Mi", _KARPENTER),
    "a30": GpuModel("NVIDIA A30", "Ampere", "8.0.0", "24Gi", _NVML),
    "a40": GpuModel("NVIDIA A40", "Ampere", "8.6.0", "46068Mi", _NVML),
    "a100-40gb": GpuModel("NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", "40320Mi", _KARPENTER),
    "a100-80gb": GpuModel("NVIDIA A100-SXM4-80GB", "Ampere", "8.0.0", "80Gi", _KARPENTER),
    "a100-80gb-pcie": GpuModel("NVIDIA A100 80GB PCIe", "Ampere", "8.0.0", "80Gi", _NVML),
    "l4": GpuModel("NVIDIA L4", "Ada Lovelace", "8.9.0", "23034Mi", _KARPENTER),
    "l40": GpuModel("NVIDIA L40", "Ada Lovelace", "8.9.0", "46068Mi", _NVML),
    "l40s": GpuModel("NVIDIA L40S", "Ada Lovelace", "8.9.0", "46068Mi", _KARPENTER),
    "h100": GpuModel("NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", "81152Mi", _KARPENTER),
    "h100-pcie": GpuModel("NVIDIA H100 PCIe", "Hopper", "9.0.0", "81559Mi", _NVML),
    "h100-nvl": GpuModel("NVIDIA H100 NVL", "Hopper", "9.0.0", "95830Mi", _NVML),
    "h200": GpuModel("NVIDIA H200", "Hopper", "9.0.0", "140Gi", _KARPENTER),
    "gh200": GpuModel("NVIDIA GH200 480GB", "Hopper", "9.0.0", "97871Mi", _NVML),
    "rtx-pro-6000": GpuModel(
        "NVIDIA RTX PRO 6000 Blackwell Server Edition", "Blackwell", "12.0.0", "97887Mi", _NVML
    ),
    "b200": GpuModel("NVIDIA B200", "Blackwell", "10.0.0", "182784Mi", _KARPENTER),
    "gb200": GpuModel("NVIDIA GB200", "Blackwell", "10.0.0", "189471Mi", _NVML),
    "b300": GpuModel("NVIDIA B300 SXM6 AC", "Blackwell", "10.3.0", "268Gi", _KARPENTER),
    "gb300": GpuModel("NVIDIA GB300", "Blackwell", "10.3.0", "284208Mi", _NVML),
}
# What the clouds call them. A bare `a100` is the smaller one, which promises the least.
_OTHER_NAMES = {"a100": "a100-40gb", "h100-80gb": "h100", "rtx-pro-server-6000": "rtx-pro-6000"}


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-").removeprefix("nvidia-").removeprefix("tesla-")


_KEYS = {_plain(name): key for key, model in CATALOGUE.items() for name in (key, model.product_name)}


def catalogue_key(name: str) -> str | None:
    """Also for a product's name, and for a label's value such as `nvidia-tesla-t4`."""
    return _KEYS.get(_plain(name)) or _OTHER_NAMES.get(_plain(name))
