"""A `kfp.Client` that talks to one server only, gives up in time, and fails in one line."""

import json
import logging
import os
import re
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
_LONGEST_REASON = 400


class _InsecureError(OSError):
    """The TLS handshake failed."""


class _Requests:
    """In place of the SDK's pool, which waits for ever and follows a redirect to a sign-in page."""

    def __init__(self, pool: Any, seconds: float) -> None:
        self._pool, self._seconds = pool, seconds
        self.last_method = ""

    def request(self, method: str, url: str, **options: Any) -> Any:
        from urllib3.exceptions import SSLError

        self.last_method = method
        options |= {"timeout": self._seconds, "retries": False, "redirect": False}
        _LOG.debug("%s %s", method, url)
        try:
            return self._pool.request(method, url, **options)
        except SSLError:  # The SDK's own handler of this one fails.
            raise _InsecureError from None


class Connection:
    def __init__(self, server: Server, seconds: float) -> None:
        require_sdk()
        self._server, self._seconds = server, seconds
        self.sdk = _sdk_client(server)
        self._api = self.sdk.runs.api_client
        if not server.trusted:
            self._api.configuration.api_key.clear()
            self._api.cookie = None
            self._api.default_headers = {"User-Agent": self._api.user_agent}
        self._requests = _Requests(self._api.rest_client.pool_manager, seconds)
        self._api.rest_client.pool_manager = self._requests

    @contextmanager
    def asking(self, purpose: str) -> Iterator[None]:
        """`purpose` goes on from "Could not". No cause is chained, as it may hold the reply's headers."""
        from kfp_server_api import ApiException
        from urllib3.exceptions import HTTPError

        status = None
        try:
            yield
            return
        except ApiException as error:
            status, reason = error.status, self._refusal(error.status, error.body)
        except (HTTPError, OSError) as error:
            reason = self._silence(error)
        except (ValueError, TypeError, AttributeError, LookupError):
            # The SDK takes any body with status 200, such as a sign-in page, for a record with no fields.
            status, reason = 200, f"{self._server.host} did not answer as Kubeflow Pipelines 2 does."
        raise ClusterError(f"Could not {purpose}: {reason}", status) from None

    def _silence(self, error: Exception) -> str:
        from urllib3.exceptions import ProtocolError, ReadTimeoutError

        host = self._server.host
        if isinstance(error, ReadTimeoutError | ProtocolError):
            late = isinstance(error, ReadTimeoutError)
            what = f"did not answer within {self._seconds:g} s" if late else "broke off the connection"
            changes = self._requests.last_method != "GET"
            return f"{host} {what}." + (" It may have done so all the same: look first." if changes else "")
        if isinstance(error, _InsecureError):
            return (
                f"there is no secure connection to {host}. Write http:// if it has no TLS, "
                f'or name its authority as "ssl_ca_cert" in {config_path()}.'
            )
        if isinstance(error, OSError) and error.filename:
            return f"{error.filename} cannot be read ({error.strerror})."
        return f"{host} cannot be reached. It is named by {self._server.source}."

    def _refusal(self, status: int, body: str | bytes | None) -> str:
        host, said = self._server.host, self.cleaned(_message_in(body))
        told = f"({status}: {said})" if said else f"({status})"
        if status in (401, 403) or 300 <= status < 400:
            what = {401: "wants you to sign in", 403: "does not allow it"}.get(status, "redirects elsewhere")
            return f"{host} {what} {told}. {self._remedy(status)}"
        if re.search(r"unknown field.*securityContext", said, re.IGNORECASE):
            return f"{host} is too old for 'security_context'. Set its 'enabled' to false, or use 2.16."
        return f"{host} {'failed' if status >= 500 else 'refused'} {told}."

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
        headers = [value for name, value in self._api.default_headers.items() if name != "User-Agent"]
        cookies = [each.split("=", 1)[-1].strip() for each in (self._api.cookie or "").split(";")]
        found = [*self._api.configuration.api_key.values(), *headers, *cookies]
        return sorted(filter(None, found), key=len, reverse=True)

    def cleaned(self, said: str) -> str:
        """The server's words as one short line. A gateway may repeat the credential that it refused."""
        for secret in self._secrets():
            said = said.replace(secret, "***") if len(secret) > 3 else said
        said = " ".join(said.split()).rstrip(".")
        # Kubeflow wraps an error in one prefix after another, so the cause is at the end.
        return said if len(said) <= _LONGEST_REASON else f"…{said[-_LONGEST_REASON:]}"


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
    """The upload endpoints have their own form of error. A page of HTML says nothing of use."""
    text = body.decode(errors="replace") if isinstance(body, bytes) else body or ""
    try:
        reply = json.loads(text)
        return str(reply.get("message") or reply.get("error_message") or reply.get("error") or "")
    except (ValueError, AttributeError):
        return "" if "<" in text else text
