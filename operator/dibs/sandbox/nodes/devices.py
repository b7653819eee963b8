"""What a DRA driver would publish for the simulated nodes.

Each has 4 GPUs of the DeviceClass gpu.example.com, with the attributes index and numa.
"""

from dibs.sandbox.api import Json

API_VERSION = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"  # and the name of its DeviceClass
GPUS = 4


def device_class() -> Json:
    selectors = [{"cel": {"expression": f"device.driver == '{DRIVER}'"}}]
    return {
        "apiVersion": API_VERSION,
        "kind": "DeviceClass",
        "metadata": {"name": DRIVER},
        "spec": {"selectors": selectors},
    }


def resource_slice(node: str, count: int = GPUS) -> Json:
    """Each two GPUs share a NUMA node."""
    devices = [
        {"name": f"gpu-{number}", "attributes": {"index": {"int": number}, "numa": {"int": number // 2}}}
        for number in range(count)
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return {
        "apiVersion": API_VERSION,
        "kind": "ResourceSlice",
        "metadata": {"name": node},
        "spec": {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices},
    }
