"""Tells which paths were reached by relative names, and so move with the notebook's folder."""

import os
import re
from collections.abc import Iterable
from enum import IntFlag

from kale_ext.worker.tracing.status import Activity

_MAX_LINKS = 40
_OWN_DIRECTORY = re.compile(r"/proc/[^/]+/(task/\d+/)?cwd\b")


class Route(IntFlag):
    """The ways in which a path was reached."""

    UNKNOWN = 0
    RELATIVE = 1
    ABSOLUTE = 2
    """By an absolute name or link, or by a relative name that spells out the notebook's folder."""
    BOTH = 3
    SEARCHED = 4
    """By an absolute name that an import has made, or on a library's way to another path."""


class Routes:
    """Follows each name that a call is given, link by link, and keeps the `Route` of each real path."""

    def __init__(self, notebook_folder: str) -> None:
        self._folder = notebook_folder
        self._inside = os.path.join(notebook_folder, "")
        self._routes: dict[str, Route] = {}
        self._parents: dict[str, Route] = {}
        self._seen: set[tuple[str, str, Route]] = set()
        self._expanded: dict[str, str] = {}
        """The absolute names that libraries have made of relative ones, each with its statement."""

    def note(self, directory: str, name: str, statement: str = "", is_search: bool = False) -> None:
        """Note a name. `directory` is the working directory, or the folder of the call's descriptor."""
        if not os.path.isabs(name):
            route = self._routes.get(directory, Route.RELATIVE) & Route.BOTH or Route.RELATIVE
        elif _OWN_DIRECTORY.match(name):
            self._routes[""] = route = Route.ABSOLUTE
        elif is_search:
            route = Route.SEARCHED
        elif self._expanded.get(os.path.normpath(name)) in ("", statement):
            self._mark(os.path.normpath(name), Route.RELATIVE)
            return
        else:
            route = Route.ABSOLUTE
        if (directory, name, route) not in self._seen:
            self._seen.add((directory, name, route))
            self._mark(*self.follow(directory, name, route))

    def note_expanded(self, directory: str, name: str, statement: str) -> None:
        """Note that a library makes a relative name absolute, and so will use that form in this statement.

        An empty `statement` stands for all. Resolving a name looks at each folder above it too.
        """
        self.note(directory, name)
        whole = os.path.join(directory, name)
        for path in {os.path.normpath(whole), os.path.realpath(whole)}:
            while self._expanded.get(path) != statement:
                self._expanded[path] = statement
                path = os.path.dirname(path)

    def follow(self, at: str, name: str, route: Route, links_left: int = _MAX_LINKS) -> tuple[str, Route]:
        """The real path to which a name leads from the folder `at`, and how. Links on the way are noted."""
        at = os.sep if os.path.isabs(name) else at
        for word in name.split(os.sep):
            if word == os.pardir:
                if at == self._folder and route == Route.ABSOLUTE:
                    route = Route.BOTH  # The name leads through the folder, and fails once that has gone.
                at = os.path.dirname(at)
            elif word not in ("", os.curdir):
                parent, at = at, os.path.join(at, word)
                if route == Route.RELATIVE and self._inside.startswith(at + os.sep):
                    route = Route.BOTH
                if links_left and not at.startswith("/proc/") and (target := _link_at(at)):
                    self._mark(at, route)
                    is_anew = os.path.isabs(target) and route == Route.RELATIVE
                    at, route = self.follow(
                        parent, target, Route.ABSOLUTE if is_anew else route, links_left - 1
                    )
        return at, route

    def _mark(self, path: str, route: Route) -> None:
        for routes, key in ((self._routes, path), (self._parents, os.path.dirname(path))):
            routes[key] = routes.get(key, Route.UNKNOWN) | route

    def of(self, paths: Iterable[str]) -> list[Route]:
        """The route of each real path. The empty path stands for the working directory's link in /proc."""
        return [self._routes.get(path) or self._parents.get(path, Route.UNKNOWN) for path in paths]


def is_on_the_way(name: str, asks_for_link: bool, by: int) -> bool:
    """Whether a call is an import's, or a library's look at one of the folders in a path that it resolves."""
    is_resolving = asks_for_link and by == Activity.RUNNING and os.path.isabs(name)
    return by == Activity.IMPORTING or (is_resolving and os.path.isdir(name) and not _link_at(name))


def _link_at(path: str) -> str:
    try:
        return os.readlink(path)
    except (OSError, ValueError):
        return ""
