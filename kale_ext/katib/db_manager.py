"""A trial's points, from Katib's DB manager.

Katib's SDK needs an older protobuf than kfp does. The two messages hold only strings and other
messages, so they are written and read here.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from kale_ext.katib.to_sweep import number
from kale_ext.kubeflow.client.in_cluster import pod_namespace
from kale_ext.model.errors import ClusterError, UsageError
from kale_ext.model.sweep import Point

_VARIABLE = "KALE_KATIB_DB_MANAGER"
_METHOD = "/api.v1.beta1.DBManager/GetObservationLog"
_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", 256 << 20)]
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def points_of(trial: str, created: str, seconds: float) -> list[Point]:
    """The service asks nobody who they are, so the caller must have shown that the user may see the Trial."""
    address = os.environ.get(_VARIABLE) or (pod_namespace() and "katib-db-manager.kubeflow:6789")
    if not address:
        raise UsageError(
            f"A series comes from Katib's DB manager. Outside the cluster, set {_VARIABLE} to its HOST:PORT, "
            "as after `kubectl port-forward -n kubeflow service/katib-db-manager 6789`."
        )
    try:
        import grpc
    except ImportError:
        raise UsageError("A series needs the grpcio package, which the 'katib' extra brings.") from None
    failed, name = f"Could not read the series of '{trial}': Katib's DB manager at {address}", trial.encode()
    try:
        with grpc.insecure_channel(address, _OPTIONS) as channel:
            reply = channel.unary_unary(_METHOD)(b"\x0a" + _varint(len(name)) + name, timeout=seconds)
        return list(_points(reply, datetime.fromisoformat(created).timestamp()))
    except grpc.RpcError as error:
        raise ClusterError(f"{failed} gave no answer ({error.code().name}). {_VARIABLE} names it.") from None
    except (ValueError, LookupError):
        raise ClusterError(f"{failed} gave an answer that cannot be read.", 200) from None


def _points(reply: bytes, created: float) -> Iterator[Point]:
    for entry in _field(_last(reply, 1), 1):
        metric, moment = _last(entry, 2), created
        with suppress(ValueError):
            # The collector gives the year 1 to a line that has no time.
            if (stated := datetime.fromisoformat(_last(entry, 1).decode())).year > 1:
                moment = stated.timestamp()
        if (value := number(_last(metric, 2).decode())) is not None:
            yield Point(_last(metric, 1).decode(), value, moment)


def _last(message: bytes, wanted: int) -> bytes:
    return [b"", *_field(message, wanted)][-1]


def _field(message: bytes, wanted: int) -> Iterator[bytes]:
    at = 0
    while at < len(message):
        key, at = _read_varint(message, at)
        if (form := key & 7) == _VARINT:
            _, at = _read_varint(message, at)
            continue
        size, at = _read_varint(message, at) if form == _DELIMITED else (_FIXED_SIZES[form], at)
        if (at := at + size) > len(message):
            raise ValueError("the message is cut short")
        if form == _DELIMITED and key >> 3 == wanted:
            yield message[at - size : at]


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
