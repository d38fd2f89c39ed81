"""Reads a trial's metrics over time from Katib's DB manager, a gRPC service.

Katib's SDK needs an older protobuf than kfp does. The two messages hold only strings and other
messages, so they are written and read here.
"""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from kale_ext.kubeflow.client.in_cluster import pod_namespace
from kale_ext.model.errors import ClusterError, UsageError
from kale_ext.model.sweep import Point

_LOG = logging.getLogger(__name__)
_VARIABLE = "KALE_KATIB_DB_MANAGER"
_METHOD = "/api.v1.beta1.DBManager/GetObservationLog"
_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", 256 << 20)]
# Protobuf's wire types
_VARINT = 0
_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}


def points_of(trial: str, created: str, seconds: float) -> list[Point]:
    """Every value that a trial has reported. One without a time gets the Trial's own, `created`.

    The service asks nobody who they are, so the caller must have shown that the user may see the Trial.
    """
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
    failed = f"Could not read the series of '{trial}': Katib's DB manager at {address}"
    name = trial.encode()
    request = b"\x0a" + _varint(len(name)) + name  # Field 1, the trial's name
    _LOG.debug("Asking %s for the metrics of %s", address, trial)
    try:
        with grpc.insecure_channel(address, _OPTIONS) as channel:
            reply = channel.unary_unary(_METHOD)(request, timeout=seconds)
        return list(_points(reply, datetime.fromisoformat(created).timestamp()))
    except grpc.RpcError as error:
        raise ClusterError(f"{failed} gave no answer ({error.code().name}). {_VARIABLE} names it.") from None
    except (ValueError, LookupError):
        raise ClusterError(f"{failed} gave an answer that cannot be read.", 200) from None


def _points(reply: bytes, created: float) -> Iterator[Point]:
    """Decode the reply, whose form is `{1: {1: repeated {1: time, 2: {1: name, 2: value}}}}`."""
    for entry in _field_values(_last_value(reply, 1), 1):
        metric = _last_value(entry, 2)
        moment = created
        with suppress(ValueError):
            stated = datetime.fromisoformat(_last_value(entry, 1).decode())
            if stated.year > 1:  # The collector gives the year 1 to a line that has no time.
                moment = stated.timestamp()
        with suppress(ValueError):  # Katib writes "unavailable" for a trial that reported nothing.
            value = float(_last_value(metric, 2).decode())
            name = _last_value(metric, 1).decode()
            yield (
                Point(name, value, moment) if math.isfinite(value) else Point(name, None, moment, repr(value))
            )


def _last_value(message: bytes, field_number: int) -> bytes:
    """The value of a field that is not repeated: its last occurrence, or empty if it is absent."""
    values = list(_field_values(message, field_number))
    return values[-1] if values else b""


def _field_values(message: bytes, field_number: int) -> Iterator[bytes]:
    """Each value of a field that holds strings or messages."""
    offset = 0
    while offset < len(message):
        key, offset = _read_varint(message, offset)
        wire_type = key & 7
        if wire_type == _VARINT:
            _, offset = _read_varint(message, offset)
            continue
        if wire_type == _DELIMITED:
            size, offset = _read_varint(message, offset)
        else:
            size = _FIXED_SIZES[wire_type]
        offset += size
        if offset > len(message):
            raise ValueError("the message is cut short")
        if wire_type == _DELIMITED and key >> 3 == field_number:
            yield message[offset - size : offset]


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """The number that starts at `offset`, and the offset after it."""
    value = shift = 0
    while data[offset] & 0x80:
        value |= (data[offset] & 0x7F) << shift
        shift += 7
        offset += 1
    return value | data[offset] << shift, offset + 1


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
