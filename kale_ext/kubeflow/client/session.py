"""What all requests to a server share: the connection, its version, the user's namespace, and paging."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from kale_ext.kubeflow.client.connection import Connection
from kale_ext.kubeflow.client.endpoint import Server, config_path
from kale_ext.kubeflow.client.in_cluster import pod_namespace
from kale_ext.kubeflow.client.links import link
from kale_ext.kubeflow.features import PackageSpec, check_features
from kale_ext.kubeflow.versions import OLDEST, KfpVersion, parse_version, stated_version
from kale_ext.model.errors import UsageError

DEFAULT_SECONDS = 30.0
_PAGE_SIZE = 100
_EQUALS = 1
_FIRST_TO_NAME_ITS_STORE = KfpVersion(2, 14)


class Session:
    """A connection to one server, in the user's namespace."""

    def __init__(self, server: Server, seconds: float = DEFAULT_SECONDS) -> None:
        self.server = server
        connection = Connection(server, seconds)
        self.sdk = connection.sdk
        self.requesting = connection.requesting
        self.sanitized = connection.sanitized

    @cached_property
    def _health(self) -> dict[str, Any]:
        """What the server says of itself. The dashboard, which may stand before it, has other keys."""
        with self.requesting("connect to Kubeflow Pipelines"):
            reply = self.sdk.healthzs.healthz_service_get_healthz(_preload_content=False)
            return {**json.loads(reply.data)}

    @property
    def version(self) -> KfpVersion | None:
        """The server's version, as the server or else the user says. None if neither does.

        The project's own images from 2.4 to 2.15 say "unknown".
        """
        said = parse_version(self._health.get("tag_name") or self._health.get("apiServerTagName"))
        # Version 1 lacks this API, so a lower number is a distribution's own.
        return said if said and said.major >= 2 else stated_version()

    def oldest_version(self) -> KfpVersion:
        """The oldest version that the server can have. Raises UsageError if that runs no package of ours."""
        names_its_store = self._health.get("pipeline_store") or self._health.get("pipelineStore")
        oldest = self.version or (_FIRST_TO_NAME_ITS_STORE if names_its_store else OLDEST)
        if oldest < OLDEST:
            raise UsageError(
                f"{self.server.host} has Kubeflow Pipelines {oldest}, and kale-ext needs {OLDEST} or later, "
                "which Kubeflow has from 1.10 on."
            )
        return oldest

    def check(self, spec: PackageSpec) -> None:
        """Raise UsageError unless the server is certain to do all that the package asks for."""
        check_features(spec, self.server.host, self.oldest_version(), is_known=bool(self.version))

    @cached_property
    def namespace(self) -> str:
        """The user's namespace, or "" on a server for one user. Getting it shows that the API answers."""
        if not (self._health.get("multi_user") or self._health.get("apiServerMultiUser")):
            return ""
        if found := self.server.namespace or self._saved_namespace() or pod_namespace():
            return found
        raise UsageError(
            f"{self.server.host} serves several users. "
            f'Name your namespace in KALE_KFP_NAMESPACE, or as "namespace" in {config_path()}.'
        )

    @property
    def scope(self) -> dict[str, str]:
        """The arguments that confine a request to the user's namespace."""
        return {"namespace": self.namespace} if self.namespace else {}

    def link(self, kind: str, **ids: str) -> str:
        """The dashboard's address for an "upload", a "run" or a "schedule"."""
        return link(self.server, kind, namespace=self.namespace or self.server.namespace, **ids)

    def pages(self, purpose: str, request: Callable[..., Any], field: str, **query: Any) -> Iterator[Any]:
        """The items in `field` of each page that `request` returns. A page is fetched when it is needed."""
        tokens = [""]
        while True:
            with self.requesting(purpose):
                page = request(page_token=tokens[-1], page_size=_PAGE_SIZE, **query)
                if page.next_page_token in tokens[1:]:
                    raise ValueError("the pages go round in a circle")
            yield from getattr(page, field) or ()
            if not page.next_page_token:
                return
            tokens.append(page.next_page_token)

    def named(self, purpose: str, request: Callable[..., Any], field: str, name: str) -> list[Any]:
        """The items of a listing that have this display name, if need be in another case."""
        predicate = {"operation": _EQUALS, "key": "display_name", "stringValue": name}
        query = {"filter": json.dumps({"predicates": [predicate]}), **self.scope}
        found = list(self.pages(purpose, request, field, **query))
        # MySQL ignores case, both in this filter and where it refuses a second use of a name.
        any_case = [each for each in found if (each.display_name or "").lower() == name.lower()]
        return [each for each in any_case if each.display_name == name] or any_case

    def _saved_namespace(self) -> str:
        """The namespace that `kfp.Client.set_user_namespace` saved, or "" if there is none."""
        try:
            return str(json.loads(Path(self.sdk._LOCAL_KFP_CONTEXT).read_bytes())["namespace"] or "")
        except (OSError, ValueError, LookupError, TypeError):
            return ""
