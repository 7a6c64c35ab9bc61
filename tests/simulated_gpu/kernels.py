"""Does the work of CUDA's kernels with torch's CPU ones, and keeps CUDA's rules.

The tensors are true `cuda` tensors from torch's own allocator, so autograd, autocast and the memory
statistics are the real ones. Their memory is the host's, so a CPU tensor can be laid over it.
"""

import ctypes
import functools
import re
import sys
import threading

import torch
from torch.utils._python_dispatch import TorchDispatchMode

DRIVER = ctypes.CDLL("libcuda.so.1")
CPU = torch.device("cpu")
HALVES = (torch.float16, torch.bfloat16)

# Besides views, these launch no kernel.
BOOKKEEPING = {
    "empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided", "resize_",
    "resize_as_", "set_", "_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "record_stream",
    "is_pinned", "is_set_to", "is_same_size", "_has_compatible_shallow_copy_type",
}  # fmt: skip
COPIES = {"copy_", "_to_copy", "_foreach_copy_"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index", "_unsafe_index_put"}
# Arguments that may be on the CPU beside a tensor on a GPU.
LENGTHS = {"lengths", "input_lengths", "target_lengths", "batch_sizes"}
# A GPU sums these in single precision, and the CPU's half-precision versions are very slow.
PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "convolution", "convolution_backward"}
# What the CPU raises for these, a GPU finds only inside the kernel.
LOOKUPS = INDEXING | {
    "embedding", "index_select", "gather", "take", "scatter", "scatter_", "scatter_add", "scatter_add_",
    "index_add", "index_add_", "nll_loss_forward", "nll_loss2d_forward",
}  # fmt: skip
BAD_INDEX = re.compile(r"out of (range in self|bounds)|out of range: tried")


class Kernels(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # or the first operator would import torch._dynamo, which takes seconds

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        gpus = [tensor.device for tensor in _tensors([*args, *kwargs.values()]) if tensor.is_cuda]
        target = kwargs.get("device") or (gpus[0] if gpus else CPU)
        if (not gpus and target.type != "cuda") or _launches_nothing(operator):
            return operator(*args, **kwargs)
        name = operator.overloadpacket.__name__
        if name in ("_use_cudnn_ctc_loss", "_use_miopen_ctc_loss"):
            return False
        if DRIVER.cuCtxSynchronize():
            torch.cuda.synchronize()  # raises the GPU's error in torch's own words
        if name not in COPIES:
            _require_one_device(name, _by_name(operator, args, kwargs))
            _require_kernel_image()
        if "device" in kwargs and "size" in (given := _by_name(operator, args, kwargs)):
            # What is too large must exhaust the GPU before the host is asked for it.
            torch.empty(given["size"], dtype=kwargs.get("dtype"), device=target)
        return _run_on_host(name, operator, args, kwargs, target)


def _run_on_host(name, operator, args, kwargs, target):
    pairs = {}  # by the identity of a tensor that the CPU's kernel gets: it, and the caller's

    def lower(value):
        if isinstance(value, torch.Tensor):
            overlay = _overlay(value) if value.is_cuda else value
            pairs[id(overlay)] = overlay, value
            return overlay
        if isinstance(value, torch.device):
            return CPU if value.type == "cuda" else value
        return None if isinstance(value, torch.Generator) else value

    def lift(value):
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in pairs:
            return _upload(value, target) if target.type == "cuda" else value
        original = pairs[id(value)][1]
        if original.shape != value.shape:  # an empty `out`, which the kernel has grown
            _overlay(original.resize_(value.shape)).copy_(value)
        return original

    kernel = functools.partial(SPECIAL[name], operator) if name in SPECIAL else operator
    try:
        result = kernel(*_map(lower, args), **{key: _map(lower, value) for key, value in kwargs.items()})
    except (IndexError, RuntimeError) as error:
        if name not in LOOKUPS or not BAD_INDEX.search(str(error)):
            raise
    else:
        if name == "_pack_padded_sequence":
            return lift(result[0]), result[1]
        return _map(lift, result)
    print(f"{name}: block: [0,0,0], thread: [0,0,0] Assertion `index out of bounds` failed.", file=sys.stderr)
    DRIVER.simulated_assert()
    return torch.cuda.synchronize()


def _overlay(tensor):
    """A CPU tensor on the same memory."""
    overlay = torch.empty(0, dtype=tensor.dtype, device=CPU)
    if not tensor.numel():
        return overlay.new_empty(tensor.shape)
    memory = tensor.untyped_storage()
    shared = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), CPU, memory.nbytes())
    overlay.set_(shared, tensor.storage_offset(), tensor.shape, tensor.stride())
    if tensor.is_conj():
        overlay = overlay.conj()
    return overlay._neg_view() if tensor.is_neg() else overlay


def _upload(tensor, gpu):
    uploaded = torch.empty_like(tensor, device=gpu)
    _overlay(uploaded).copy_(tensor)
    return uploaded


def _tensors(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _map(function, value):
    if isinstance(value, list | tuple):
        return type(value)([_map(function, each) for each in value])
    return function(value)


def _by_name(operator, args, kwargs):
    return dict(zip(_parameters(operator), args, strict=False), **kwargs)


@functools.cache
def _parameters(operator):
    return [parameter.name for parameter in operator._schema.arguments]


@functools.cache
def _launches_nothing(operator):
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
    return is_view or operator.overloadpacket.__name__ in BOOKKEEPING


# CUDA's rules


def _require_one_device(name, arguments):
    """A single number may stay on the CPU, unless it is written to. So may lengths and indices."""
    exempt = LENGTHS | {"indices"} if name in INDEXING and arguments["self"].is_cuda else LENGTHS
    tensors = _tensors(value for key, value in arguments.items() if key not in exempt)
    written = arguments.get("self") if name.endswith("_") else arguments.get("out")
    devices = {str(each.device) for each in tensors if each.is_cuda or each.dim() or each is written}
    if len(devices) > 1:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{' and '.join(sorted(devices, reverse=True)[:2])}! (in {name})"
        )


def _require_kernel_image():
    if not _has_kernel_image():
        torch.empty(1, device="cuda").fill_(1)  # a true launch, which the runtime refuses in those words


@functools.cache
def _has_kernel_image():
    """Machine code serves the later GPUs of its major version, and PTX serves all later GPUs."""
    major, minor = torch.cuda.get_device_capability()
    built = re.findall(r"(sm|compute)_(\d+)(\d)", torch._C._cuda_getArchFlags())
    return any(
        (int(its_major), int(its_minor)) <= (major, minor) and (kind == "compute" or int(its_major) == major)
        for kind, its_major, its_minor in built
    )


# Where the CPU's kernel differs from CUDA's


def _widened(value):
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in HALVES else value


def _product(operator, *args, **kwargs):
    kinds = {tensor.dtype for tensor in _tensors(args)}
    if len(kinds) > 1 or not kinds <= set(HALVES) or "out" in kwargs:
        return operator(*args, **kwargs)
    result = operator(*_map(_widened, args), **kwargs)
    return _map(lambda tensor: tensor if tensor is None else tensor.to(args[0].dtype), result)


def _softmax(operator, tensor, dim, half_to_float, **kwargs):
    return operator(tensor.float() if half_to_float else tensor, dim, False, **kwargs)


def _softmax_backward(operator, gradient, output, dim, input_dtype):
    return operator(gradient, output, dim, gradient.dtype).to(input_dtype)


def _fourier(operator, signal, dims, *args):
    """cuFFT has float16 for powers of two, and no bfloat16. The CPU has neither."""
    if signal.dtype == torch.bfloat16:
        raise RuntimeError("cuFFT doesn't support tensor of type: BFloat16")
    if signal.dtype not in (torch.float16, torch.complex32):
        return operator(signal, dims, *args)
    result = operator(signal.to(torch.complex64 if signal.is_complex() else torch.float32), dims, *args)
    sizes = [(signal if result.is_complex() else result).shape[dim] for dim in dims]
    if any(size.bit_count() != 1 for size in sizes):
        raise RuntimeError(
            "cuFFT only supports dimensions whose sizes are powers of two when computing in half precision, "
            f"but got a signal size of{sizes}"
        )
    return result.to(torch.complex32 if result.is_complex() else torch.float16)


def _histogram(operator, values, *args):
    """A GPU counts whole numbers too."""
    return operator(values.double(), *args).to(values.dtype)


def _to_copy(operator, tensor, **kwargs):
    return operator(tensor, **kwargs | {"non_blocking": False, "pin_memory": False})


SPECIAL = {
    **dict.fromkeys(PRODUCTS, _product),
    **dict.fromkeys(["_softmax", "_log_softmax"], _softmax),
    **dict.fromkeys(["_softmax_backward_data", "_log_softmax_backward_data"], _softmax_backward),
    **dict.fromkeys(["_fft_r2c", "_fft_c2c", "_fft_c2r"], _fourier),
    "_to_copy": _to_copy,
    "histc": _histogram,
}


def _recurrent(layer):
    """torch picks cuDNN or a fused cell before any mode sees the call, so the whole layer moves."""

    def run(*args):
        tensors = [tensor for tensor in _tensors(args) if tensor.is_floating_point()]
        if not any(tensor.is_cuda for tensor in tensors):
            return layer(*args)
        _require_one_device("rnn", {"tensors": tensors})
        is_autocast = torch.is_autocast_enabled("cuda")
        if not is_autocast and len({tensor.dtype for tensor in tensors}) > 1:
            raise RuntimeError("Input and parameter tensors are not the same dtype")
        dtype = torch.get_autocast_dtype("cuda") if is_autocast else args[0].dtype
        result = layer(*_map(lambda value: _widened(value.cpu()) if torch.is_tensor(value) else value, args))
        return _map(lambda tensor: tensor.to(args[0].device, dtype), result)

    return run


def _over_gloo(init_process_group):
    """NCCL needs kernels of its own. Gloo gets the overlays, as any operator does."""

    @functools.wraps(init_process_group)
    def run(backend=None, *args, device_id=None, **kwargs):
        return init_process_group("gloo", *args, **kwargs)

    return run


def _with_kernels(function):
    @functools.wraps(function)
    def run(*args, **kwargs):
        with Kernels():
            return function(*args, **kwargs)

    return run


def install():
    """For the rest of this process, in every thread."""
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell"):
        setattr(torch._VF, name, _recurrent(getattr(torch._VF, name)))
    for module in (torch.distributed, torch.distributed.distributed_c10d):
        module.init_process_group = _over_gloo(module.init_process_group)
    # cuDNN and fused attention have no CPU kernels, so they stay off whatever a trainer asks for.
    for switch in ("cudnn_enabled", "sdp_use_flash", "sdp_use_mem_efficient", "sdp_use_cudnn"):
        getattr(torch._C, f"_set_{switch}")(False)
        setattr(torch._C, f"_set_{switch}", lambda _: None)
    vars(type(torch.backends.cudnn))["enabled"].setter = lambda _: None
    # A mode belongs to one thread, and torch turns modes off to print a tensor or to build one from a list.
    threading.Thread._bootstrap_inner = _with_kernels(threading.Thread._bootstrap_inner)
    torch._tensor_str._str_intern = _with_kernels(torch._tensor_str._str_intern)
    torch._C._set_only_lift_cpu_tensors(True)
    Kernels().__enter__()
