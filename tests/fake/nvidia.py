"""The DeviceClasses and ResourceSlices of NVIDIA's DRA driver, with its names and attributes."""

from tests.fake.cluster import thing

GPU, DOMAIN = "gpu.nvidia.com", "compute-domain.nvidia.com"
H100, A100 = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-40GB"


def has(attribute, value, driver=GPU):
    return f"device.attributes['{driver}'].{attribute} == {value!r}"


def device_class(name, *expressions, **spec):
    selectors = [{"cel": {"expression": expression}} for expression in expressions]
    return thing("DeviceClass", name, spec={"selectors": selectors, **spec})


def classes():
    def of_type(kind, driver=GPU):
        return f"device.driver == '{driver}' && {has('type', kind, driver)}"

    return [
        device_class(GPU, of_type("gpu"), extendedResourceName="nvidia.com/gpu"),
        device_class("mig.nvidia.com", of_type("mig")),
        device_class("vfio.gpu.nvidia.com", of_type("vfio")),
        device_class("compute-domain-daemon.nvidia.com", of_type("daemon", DOMAIN)),
        device_class(
            "compute-domain-default-channel.nvidia.com",
            f"{of_type('channel', DOMAIN)} && {has('id', 0, DOMAIN)}",
        ),
    ]


def gpu(node, number, product=H100, kind="gpu", **fields):
    """Each four share a PCIe root."""
    attributes = {
        "type": {"string": kind},
        "uuid": {"string": f"GPU-{node}-{number}"},
        "productName": {"string": product},
        "cudaComputeCapability": {"version": "9.0.0" if product == H100 else "8.0.0"},
        "resource.kubernetes.io/pciBusID": {"string": f"0000:{number:02}:00.0"},
        "resource.kubernetes.io/pcieRoot": {"string": f"pci0000:0{number // 4}"},
    }
    memory = {"memory": {"value": "80Gi" if product == H100 else "40Gi"}}
    return {"name": f"{kind}-{number}", "attributes": attributes, "capacity": memory, **fields}


def resource_slice(node, devices, driver=GPU):
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": devices}
    return thing("ResourceSlice", f"{node}-{driver}", spec=spec)


def slices(node, products=(H100,) * 8):
    """The GPUs, and the two devices of the second driver."""
    fabric = [
        {"name": f"{kind}-0", "attributes": {"type": {"string": kind}, "id": {"int": 0}}}
        for kind in ("channel", "daemon")
    ]
    gpus = [gpu(node, number, product) for number, product in enumerate(products)]
    return [resource_slice(node, gpus), resource_slice(node, fabric, DOMAIN)]
