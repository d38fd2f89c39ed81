"""A `kfp.Client` that talks to one server only, gives up in time, and fails in one line."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kale_ext.kubeflow.client.credentials import client_options
from kale_ext.kubeflow.client.endpoint import Server, config_path
from kale_ext.kubeflow.compiler.package import require_sdk
from kale_ext.model.errors import ClusterError, UsageError

_LOG = logging.getLogger(__name__)
_UNSET = "-"
_MAX_REASON_LENGTH = 400


class _TlsError(OSError):
    """The TLS handshake failed."""


class _BoundedPool:
    """Wraps the SDK's connection pool, which would wait for ever and follow a redirect to a sign-in page."""

    def __init__(self, pool: Any, seconds: float) -> None:
        self._pool = pool
        self._seconds = seconds
        self.last_method = ""

    def request(self, method: str, url: str, **options: Any) -> Any:
        from urllib3.exceptions import SSLError

        self.last_method = method
        options |= {"timeout": self._seconds, "retries": False, "redirect": False}
        _LOG.debug("%s %s", method, url)
        try:
            return self._pool.request(method, url, **options)
        except SSLError:  # The SDK's own handler of this one fails.
            raise _TlsError from None


class Connection:
    """The SDK's client, as `sdk`. It has no credentials unless the server is trusted."""

    def __init__(self, server: Server, seconds: float) -> None:
        require_sdk()
        self._server = server
        self._seconds = seconds
        self.sdk = _sdk_client(server)
        self._api = self.sdk.runs.api_client
        if not server.trusted:
            self._api.configuration.api_key.clear()
            self._api.cookie = None
            self._api.default_headers = {"User-Agent": self._api.user_agent}
        self._pool_wrapper = _BoundedPool(self._api.rest_client.pool_manager, seconds)
        self._api.rest_client.pool_manager = self._pool_wrapper

    @contextmanager
    def requesting(self, purpose: str) -> Iterator[None]:
        """Turn any failure of the requests in the block into a ClusterError, "Could not {purpose}: ...".

        No cause is chained, as it may hold the reply's headers.
        """
        from kfp_server_api import ApiException
        from urllib3.exceptions import HTTPError

        status = None
        try:
            yield
            return
        except ApiException as error:
            status = error.status
            reason = self._refusal_reason(error.status, error.body)
        except (HTTPError, OSError) as error:
            reason = self._no_answer_reason(error)
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            # The SDK takes any body with status 200, such as a sign-in page, for a record with no fields.
            _LOG.debug("The reply could not be understood (%s)", type(error).__name__)
            status = 200
            reason = f"{self._server.host} did not answer as Kubeflow Pipelines 2 does."
        raise ClusterError(f"Could not {purpose}: {reason}", status) from None

    def _no_answer_reason(self, error: Exception) -> str:
        from urllib3.exceptions import ProtocolError, ReadTimeoutError

        host = self._server.host
        if isinstance(error, ReadTimeoutError | ProtocolError):
            late = isinstance(error, ReadTimeoutError)
            what = f"did not answer within {self._seconds:g} s" if late else "broke off the connection"
            if self._pool_wrapper.last_method == "GET":
                return f"{host} {what}."
            return f"{host} {what}. It may have done so all the same: look first."
        if isinstance(error, _TlsError):
            return (
                f"there is no secure connection to {host}. Write http:// if it has no TLS, "
                f'or name its authority as "ssl_ca_cert" in {config_path()}.'
            )
        if isinstance(error, OSError) and error.filename:
            return f"{error.filename} cannot be read ({error.strerror})."
        return f"{host} cannot be reached. It is named by {self._server.source}."

    def _refusal_reason(self, status: int, body: str | bytes | None) -> str:
        host = self._server.host
        message = self.sanitized(_message_in(body))
        detail = f"({status}: {message})" if message else f"({status})"
        if status in (401, 403) or 300 <= status < 400:
            what = {401: "wants you to sign in", 403: "does not allow it"}.get(status, "redirects elsewhere")
            return f"{host} {what} {detail}. {self._remedy(status)}"
        return f"{host} {'failed' if status >= 500 else 'refused'} {detail}."

    def _remedy(self, status: int) -> str:
        if not self._server.trusted:
            return (
                "No credentials were sent, as only the notebook names that host. "
                f'If you trust it, give it with --host, or as "host" in {config_path()}.'
            )
        if not self._secrets():
            return f'Set KF_PIPELINES_TOKEN or KF_PIPELINES_COOKIES, or "auth_type" in {config_path()}.'
        return "Check your account and the namespace." if status == 403 else "Renew the token or cookie."

    def _secrets(self) -> list[str]:
        """The credentials that requests carry, longest first."""
        headers = [value for name, value in self._api.default_headers.items() if name != "User-Agent"]
        cookies = [each.split("=", 1)[-1].strip() for each in (self._api.cookie or "").split(";")]
        found = [*self._api.configuration.api_key.values(), *headers, *cookies]
        return sorted(filter(None, found), key=len, reverse=True)

    def sanitized(self, message: str) -> str:
        """A server's message as one short line without credentials. A gateway may repeat one it refused."""
        for secret in self._secrets():
            if len(secret) > 3:
                message = message.replace(secret, "***")
        message = " ".join(message.split()).rstrip(".")
        # Kubeflow wraps an error in one prefix after another, so the cause is at the end.
        return message if len(message) <= _MAX_REASON_LENGTH else f"…{message[-_MAX_REASON_LENGTH:]}"


def _sdk_client(server: Server) -> Any:
    from kfp import Client

    if server.ssl_ca_cert and not os.path.isfile(server.ssl_ca_cert):
        raise UsageError(f'"ssl_ca_cert" in {config_path()} names no file.')
    # Given no token, the SDK looks for Google's; the connection drops this one before any request.
    options = client_options(server) if server.trusted else {"existing_token": _UNSET}
    warnings.filterwarnings("ignore", "This client only works with Kubeflow Pipeline", FutureWarning)
    try:
        # Given no namespace, it asks the server at once and with no time limit.
        return Client(server.host, namespace=_UNSET, ssl_ca_cert=server.ssl_ca_cert or None, **options)
    except Exception as error:  # Its ways of signing in raise what they like.
        raise UsageError(
            f"The KFP SDK could not set up its client ({type(error).__name__}). "
            "Check ~/.config/kfp/context.json and the KF_PIPELINES_ variables."
        ) from None


def _message_in(body: str | bytes | None) -> str:
    """The message in the body of an error reply, or "" for a page of HTML, which says nothing of use.

    The upload endpoints have their own form of error.
    """
    text = body.decode(errors="replace") if isinstance(body, bytes) else body or ""
    try:
        reply = json.loads(text)
        return str(reply.get("message") or reply.get("error_message") or reply.get("error") or "")
    except (ValueError, AttributeError):
        return "" if "<" in text else text
