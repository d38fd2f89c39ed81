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
    if tensor.grad_fn is not None:
        raise UnpicklableError("a tensor with its autograd history")
    if tensor._backward_hooks:
        raise UnpicklableError("a tensor with a hook")
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    if not is_plain or tensor.is_quantized or tensor.is_meta or tensor.is_conj() or tensor.is_neg():
        return None
    layout = (tensor.dtype, tensor.storage_offset(), tuple(tensor.shape), tensor.stride())
    arguments = (type(tensor), tensor.untyped_storage(), *layout, tensor.requires_grad)
    return _make_tensor, arguments, (tensor.grad, vars(tensor)), None, None, _finish


def leaves_of(tensor: Any) -> list[object]:
    """The tensors that `backward` would give a gradient."""
    pending = [tensor.grad_fn] if tensor.grad_fn else []
    nodes = dict.fromkeys(pending)
    while pending:
        fresh = [node for node, _ in pending.pop().next_functions if node and node not in nodes]
        nodes |= dict.fromkeys(fresh)
        pending += fresh
    return [node.variable for node in nodes if hasattr(node, "variable")]


def _make_tensor(
    cls: Any, storage: Any, dtype: Any, offset: int, shape: Any, strides: Any, requires_grad: bool
) -> Any:
    import torch

    tensor = torch.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, shape, strides)
    return tensor.requires_grad_(requires_grad) if cls is torch.Tensor else cls(tensor, requires_grad)


def _finish(tensor: Any, state: tuple[Any, dict[str, object]]) -> None:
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
