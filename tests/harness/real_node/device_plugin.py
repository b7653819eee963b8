"""A device plugin (API v1beta1) for ten imaginary devices. Usage: device_plugin.py SOCKET_FOLDER RESOURCE

Its few messages have only strings and nested messages, so they are encoded here rather than generated.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

DEVICES = [b"device-%d" % number for number in range(10)]
SOCKET = "test-devices.sock"


def field(number, value):
    assert len(value) < 128, "a longer value needs a longer length prefix"
    return bytes([number << 3 | 2, len(value)]) + value


def values(message):
    while message:
        end = 2 + message[1]
        yield message[2:end]
        message = message[end:]


def list_and_watch(_request, _context):
    yield b"".join(field(1, field(1, device) + field(2, b"Healthy")) for device in DEVICES)
    threading.Event().wait()


def allocate(request, _context):
    """Tell each container its devices in the variable DEVICES."""
    granted = (b",".join(values(container)) for container in values(request))
    return b"".join(field(1, field(1, field(1, b"DEVICES") + field(2, ids))) for ids in granted)


def serve(folder, resource):
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda _request, _context: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    server.add_insecure_port(f"unix://{folder / SOCKET}")
    server.start()
    (folder / SOCKET).chmod(0o666)
    with grpc.insecure_channel(
        f"unix://{folder}/kubelet.sock", [("grpc.default_authority", "localhost")]
    ) as kubelet:
        request = field(1, b"v1beta1") + field(2, SOCKET.encode()) + field(3, resource.encode())
        kubelet.unary_unary("/v1beta1.Registration/Register")(request, timeout=30, wait_for_ready=True)
    server.wait_for_termination()


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
