"""Reducers for PyTorch tensors. Their own pickles drop gradients, and copy memory that tensors share."""

import ctypes
import functools
import sys
from pickle import PickleBuffer
from typing import Any

from kale_ext.worker.serialization.functions import Reduced
from kale_ext.worker.serialization.numpy_arrays import address_of
from kale_ext.worker.serialization.stdlib import UnpicklableError


def reduce_tensor(tensor: Any) -> Reduced | None:
    """Reduce a tensor to its storage, layout and gradient; None if PyTorch's own pickle must do."""
    torch = sys.modules["torch"]
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    is_plain = is_plain and not (tensor.is_quantized or tensor.is_meta or tensor.is_conj() or tensor.is_neg())
    if tensor.grad_fn is not None and not (is_plain and _has_spent_history(tensor)):
        raise UnpicklableError("a tensor with its autograd history")
    if tensor._backward_hooks:
        raise UnpicklableError("a tensor with a hook")
    if not is_plain:
        return None
    layout = (tensor.dtype, tensor.storage_offset(), tuple(tensor.shape), tensor.stride())
    if tensor.grad_fn is not None:
        spent = (type(tensor.grad_fn).__name__, tensor.untyped_storage(), *layout)
        return _make_spent_tensor, spent, (None, vars(tensor)), None, None, _finish
    arguments = (type(tensor), tensor.untyped_storage(), *layout, tensor.requires_grad)
    return _make_tensor, arguments, (tensor.grad, vars(tensor)), None, None, _finish


def leaves_of(tensor: Any) -> list[object]:
    """The tensors that `backward` would give a gradient."""
    return [node.variable for node in _history_of(tensor) if hasattr(node, "variable")]


def _has_spent_history(tensor: Any) -> bool:
    """Whether `backward` has freed the history, so that it would fail now. A loop's last loss is such."""
    if tensor.retains_grad:
        return False
    if hasattr(tensor.grad_fn, "is_spent"):
        return True
    for node in _history_of(tensor):
        try:
            for name in dir(node):
                if name.startswith("_saved_"):
                    getattr(node, name)
        except RuntimeError as error:
            return "a second time" in str(error)
    return False


def _make_spent_tensor(
    operation: str, storage: Any, dtype: Any, offset: int, shape: Any, strides: Any
) -> Any:
    """A tensor that prints as one with this history does, and for which `backward` fails as well."""
    import torch

    def refuse(*_: object) -> None:
        raise RuntimeError(
            "Trying to backward through the graph a second time, or to look at that graph. The tensor "
            "was saved without its history, which `backward` had freed."
        )

    def make(*_: object) -> Any:
        return _make_tensor(torch.Tensor, storage, dtype, offset, shape, strides, False)

    methods = {"forward": staticmethod(make), "backward": staticmethod(refuse)}
    function: Any = type(operation, (torch.autograd.Function,), methods)
    node = function._backward_cls
    node.__name__, node.is_spent, node.next_functions = operation, True, property(refuse)
    with torch.inference_mode(False), torch.enable_grad():
        return function.apply(torch.empty(0, requires_grad=True))


def _history_of(tensor: Any) -> list[Any]:
    """The nodes of a tensor's autograd graph, the nearest first."""
    pending = [tensor.grad_fn] if tensor.grad_fn else []
    nodes = dict.fromkeys(pending)
    while pending:
        last = pending.pop()
        following = () if hasattr(last, "is_spent") else last.next_functions
        fresh = [node for node, _ in following if node and node not in nodes]
        nodes |= dict.fromkeys(fresh)
        pending += fresh
    return list(nodes)


def _make_tensor(
    cls: Any, storage: Any, dtype: Any, offset: int, shape: Any, strides: Any, requires_grad: bool
) -> Any:
    import torch

    tensor = torch.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, shape, strides)
    return tensor.requires_grad_(requires_grad) if cls is torch.Tensor else cls(tensor, requires_grad)


def _finish(tensor: Any, state: tuple[Any, dict[str, object]]) -> None:
    if tensor.is_leaf:
        tensor.grad = state[0]
    vars(tensor).update(state[1])


def _memory_of(storage: Any) -> Any:
    memory: Any = (ctypes.c_ubyte * storage.nbytes()).from_address(storage.data_ptr())
    memory.owner = storage
    return memory


def reduce_storage(storage: Any) -> Reduced:
    """Reduce a tensor's storage to its bytes, or to the numpy array whose memory it uses."""
    if (array := getattr(storage, "_kale_array", None)) is not None:
        return _storage_of_array, (array,)
    data = PickleBuffer(_memory_of(storage.cpu())) if storage.nbytes() else b""
    return _make_storage, (data, str(storage.device))


def _make_storage(data: Any, device: str) -> Any:
    import torch

    storage = torch.UntypedStorage(len(data))
    if len(data):
        memoryview(_memory_of(storage)).cast("B")[:] = data
    return storage if device == "cpu" else storage.to(device=torch.device(device))


def _storage_of_array(array: Any) -> Any:
    import torch

    return _note_array(torch.from_numpy(array), array).untyped_storage()


def watch_shared_arrays(torch: Any) -> None:
    """Wrap `torch.from_numpy` to note the array, as a tensor does not show whose memory it uses."""
    original = torch.from_numpy

    @functools.wraps(original)
    def from_numpy(array: Any) -> Any:
        return _note_array(original(array), array)

    from_numpy.__module__, from_numpy.__qualname__ = "torch", "from_numpy"
    torch.from_numpy = from_numpy


def _note_array(tensor: Any, array: Any) -> Any:
    if type(array).__module__ == "numpy" and tensor.numel() and tensor.data_ptr() == address_of(array):
        tensor.untyped_storage()._kale_array = array
    return tensor


def reduce_array_of_tensor(array: Any) -> Reduced | None:
    """Reduce an array that `tensor.numpy()` returned to that tensor; None for any other array."""
    torch = sys.modules.get("torch")
    if torch and isinstance(array.base, torch.Tensor) and array.base.shape == array.shape:
        return _array_of_tensor, (array.base,)
    return None


def _array_of_tensor(tensor: Any) -> Any:
    return tensor.numpy()
