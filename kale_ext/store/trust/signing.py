"""The user's secret key, and the HMAC signatures that tell this user's records from anyone else's.

A signature covers content and no path, so it holds when a folder is moved or copied.
"""

import hmac
import json
import os
from pathlib import Path

from kale_ext.util.atomic_write import temporary_name

KEY_VARIABLE = "KALE_EXT_KEY_FILE"
_KEY_BYTES = 32
# The signature is the first field, and covers the bytes after it. So one read serves both purposes.
_BEFORE, _AFTER = b'{"signature": "', b'", '

_keys: dict[str, bytes] = {}
"""The keys that this process has read or made, by the path of the key file."""
_key_faults: dict[str, str] = {}
"""Why a key could not be kept in its file, and so lives only in this process, by the file's path."""


def _key_file() -> str:
    state = os.environ.get("XDG_STATE_HOME", "")
    default = os.path.join(state if os.path.isabs(state) else "~/.local/state", "kale-ext", "key")
    return os.path.expanduser(os.environ.get(KEY_VARIABLE) or default)


def _read_key(file: str) -> bytes:
    if not os.path.isabs(file):  # It would be looked for in the very folder that is not trusted.
        raise OSError(0, "it is not an absolute path")
    with open(file, "rb") as stream:
        if os.name == "posix" and os.fstat(stream.fileno()).st_mode & 0o007:
            raise OSError(0, "other users have access to it; use chmod 600")
        key = stream.read(1024)
    if len(key) < _KEY_BYTES:
        raise OSError(0, "it is too short; remove it")
    return key


def _create_key(file: Path) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = file.with_name(temporary_name())
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            stream.write(os.urandom(_KEY_BYTES).hex().encode())
            stream.flush()
            os.fsync(stream.fileno())
        try:
            os.link(draft, file)
        except FileExistsError:
            pass  # Of two first runs, one wins.
        except OSError:  # A disk without hard links; each system has its own error for that.
            draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _signing_key() -> bytes:
    """The user's key, which is made on first use. If its file is unusable, a key for this process alone."""
    file = _key_file()
    if file not in _keys:
        try:
            if os.path.isabs(file) and not os.path.exists(file):
                _create_key(Path(file))
            _keys.setdefault(file, _read_key(file))
        except OSError as error:
            _keys.setdefault(file, os.urandom(_KEY_BYTES))
            _key_faults[file] = error.strerror or str(error)
    return _keys[file]


def key_problem() -> str:
    """A notice that says why no other process will accept what this one signs. Empty if all is well."""
    _signing_key()
    file = _key_file()
    if file not in _key_faults:
        return ""
    return (
        f"The key that marks results as yours cannot be kept in {file} ({_key_faults[file]}), so they count "
        f"only until this process ends. Set {KEY_VARIABLE} to a private file."
    )


def sign(subject: str, data: bytes) -> str:
    """Sign data. `subject` says what the data is, so that the signature cannot be put to another use."""
    return _signature(_signing_key(), subject, data)


def digest_key() -> str:
    """The key for digests of secrets, which a worker may have. Empty if the user has no key yet."""
    return expected_signature("digest key", b"") or ""


def keyed_digest(text: str) -> str:
    """A digest that only this user can make. With a plain one, a reader could try out passwords."""
    return sign("digest", text.encode(errors="backslashreplace"))[:32]


def expected_signature(subject: str, data: bytes) -> str | None:
    """The signature that this user would give the data. None if the user has no key.

    Unlike `sign`, this makes no key, as checking must write nothing.
    """
    file = _key_file()
    if file not in _keys:
        try:
            _keys.setdefault(file, _read_key(file))
        except OSError:
            return None
    return _signature(_keys[file], subject, data)


def signed_json(subject: str, data: object) -> bytes:
    """A JSON object as text, with a signature of its other fields."""
    fields = json.dumps(data).encode().removeprefix(b"{")
    return _BEFORE + sign(subject, fields).encode() + _AFTER + fields


def is_signed_json(subject: str, text: bytes) -> bool:
    """Whether this user made the text with `signed_json`."""
    signature, _, fields = text.removeprefix(_BEFORE).partition(_AFTER)
    return signature.decode(errors="replace") == expected_signature(subject, fields)


def _signature(key: bytes, subject: str, data: bytes) -> str:
    return hmac.digest(key, f"{subject!a}\n".encode() + data, "sha256").hex()
