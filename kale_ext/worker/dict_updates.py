"""Runs a part with empty dicts in place of those that it only stores into, and records what it stored."""

from kale_ext.model.manifest import RUNNING, DictUpdate, Manifest, split_reference
from kale_ext.model.task import Task
from kale_ext.worker.namespace import Namespace
from kale_ext.worker.serialization.heap import Heap
from kale_ext.worker.store_only import binds_plain_dict, only_stored_into


class DictUpdates:
    """For each part: `candidates`, `stand_in` once its other inputs are bound, `end_code`, and `commit`."""

    def __init__(self, namespace: Namespace, heap: Heap) -> None:
        self._namespace = namespace
        self._heap = heap
        self._stand_ins: dict[str, dict[object, object]] = {}
        self._is_withdrawn = False

    def candidates(self, task: Task, manifest: Manifest) -> list[str]:
        """Start a part. Returns the inputs that need not be loaded, as far as the part's code shows."""
        self._task, self._manifest = task, manifest
        self._stand_ins, self._is_withdrawn = {}, False
        part, state = task.part, task.state
        if not task.traced or part.reads_all or RUNNING in state.names:  # Pods hand on whole values.
            return []
        names = [name for name in part.reads if name in part.saves and state.updatable(name) is not None]
        names = only_stored_into(names, part.code_spans) if names else []
        replayables = {replayable.id: replayable for replayable in task.replayables} if names else {}
        return [
            name for name in names if not (key := state.updatable(name)) or binds_plain_dict(replayables[key])
        ]

    def stand_in(self, names: list[str]) -> None:
        """Bind an empty dict to each name, or the real one if the part may reach that in another way."""
        if not names:
            return
        state, keys = self._task.state, list(map(self._segment_of, names))
        is_reached = not set(keys).isdisjoint(state.reach(self._manifest.read_names))
        if is_reached or len(set(keys)) < len(keys) or self._heap.may_reach_anything:
            self._namespace.bind(names)
            self._namespace.bind_function_globals()
            return
        for name in names:
            self._stand_ins[name] = self._namespace.bind_stand_in(name, self._withdraw)
            self._manifest.updates[name] = DictUpdate(state.updatable(name) or "")

    def _segment_of(self, name: str) -> str:
        return split_reference(self._task.state.names[name])[0]

    def _withdraw(self) -> None:
        """Give the part the real dicts after all, as it gets more variables, which may lead to them."""
        self._is_withdrawn = True
        self._manifest.updates.clear()
        self._namespace.bind(self._stand_ins)
        self._heap.take_fingerprints()
        self.end_code()

    def end_code(self) -> None:
        """Put what went into withdrawn stand-ins into the real dicts. A store may have been under way."""
        for name, items in self._stand_ins.items() if self._is_withdrawn else ():
            self._heap.load(self._task.state.names[name]).update(items)  # type: ignore[attr-defined]
            items.clear()

    def to_save(self, changed: list[str]) -> dict[str, object]:
        """The stored items by the name of their dict. A dict that is among the `changed` takes them now."""
        for name in list(self._manifest.updates):
            if self._segment_of(name) in changed:
                del self._manifest.updates[name]
                self._namespace.bind_real(
                    name, self._heap.update_dict(self._segment_of(name), self._stand_ins[name])
                )
                self._manifest.read_names[name] = self._task.state.names[name]
        return {name: self._stand_ins[name] for name in self._manifest.updates}

    def commit(self) -> None:
        """Turn the saved items into the manifest's updates, and apply them to the dicts that are loaded."""
        manifest = self._manifest
        for name, update in manifest.updates.items():
            items = split_reference(manifest.names.pop(name) or "")[0]
            manifest.updates[name] = DictUpdate(update.replayable, items)
            key = self._segment_of(name)
            stamp = self._task.state.segments[key].updated(items, manifest.segments[items]).digest
            self._namespace.bind_real(
                name, self._heap.update_dict(key, self._stand_ins[name], (items, stamp))
            )
        self._stand_ins = {}
