"""Reducers for the few types of known libraries whose own pickles lose state, or change the original."""

import io
import itertools
from typing import Any

from kale_ext.worker.serialization.functions import Reduced
from kale_ext.worker.serialization.pickling_hooks import package_of, with_attributes
from kale_ext.worker.serialization.stdlib import UnpicklableError


def check_image(image: Any) -> None:
    """Refuse a Pillow image that is more than its pixels. Pickling would load it, and keep one frame."""
    has_open_file = any(isinstance(each, io.IOBase) and not each.closed for each in vars(image).values())
    if has_open_file or getattr(image, "tile", None):
        raise UnpicklableError("an image that is still being read from its file")
    if image.readonly:
        raise UnpicklableError("an image that shares its memory with an array or a file")
    if image.palette and image.palette.mode != "RGB":
        raise UnpicklableError("an image with transparency in its palette")


def reduce_callbacks(registry: Any) -> Reduced:
    """Reduce a matplotlib CallbackRegistry. Its own pickle drops most callbacks, and uses up an id."""
    for callbacks in registry.callbacks.values():
        for number, reference in callbacks.items():
            module = getattr(reference(), "__module__", None) or ""
            if number not in registry._pickled_cids and not module.startswith(("matplotlib", "mpl_toolkits")):
                raise UnpicklableError("a figure with a callback")
    reduced: Reduced = registry.__reduce_ex__(5)
    if type(next_id := reduced[2].get("_cid_gen")) is int:
        registry._cid_gen = itertools.count(next_id)
    return reduced


def reduce_layer(layer: Any, saving: bool) -> Reduced:
    """Reduce a Keras layer or model to its own archive, with the plain attributes that the archive lacks."""
    attributes = {
        name: value
        for name, value in vars(layer).items()
        if name == "history"
        or not (name.startswith("_") or callable(value) or package_of(type(value)) in ("keras", "torch"))
    }
    if saving:
        if any(inner._seed_generators for inner in layer._flatten_layers()):
            raise UnpicklableError("a Keras model with a random state, as for dropout")
        return with_attributes(layer.__reduce__(), attributes)
    # The archive has the time in it, so no two are alike.
    optimizer = getattr(layer, "optimizer", None)
    variables = (*layer.variables, *getattr(optimizer, "variables", ()))
    state = ([v.numpy() for v in variables], [v.trainable for v in variables], id(optimizer), attributes)
    return tuple, (), state
