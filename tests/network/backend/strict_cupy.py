"""A stand-in for CuPy that refuses to mix host and device arrays.

Its kernels are the real CUDA source, built for the host.
"""

import ctypes
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

COMPILER = shutil.which("c++")
needs_compiler = pytest.mark.skipif(COMPILER is None, reason="no C++ compiler")
#: The names of the kernels launched, and the shapes of the arrays copied to the host.
launches, downloads = [], []
#: The numbers of the devices that kernels were launched on.
devices_used = set()


def _inside(value):
    if isinstance(value, ndarray):
        return value._values
    if isinstance(value, np.ndarray):
        raise TypeError("A host array was given to the device.")
    if isinstance(value, tuple | list):
        return type(value)(map(_inside, value))
    return value


def _on_device(function):
    def call(*arguments, **options):
        result = function(*_inside(arguments), **{k: _inside(v) for k, v in options.items()})
        return ndarray(np.asarray(result)) if result is not None else None

    return call


class ndarray:
    __array_ufunc__ = None

    def __init__(self, values):
        self._values = values

    def __array__(self, *arguments, **options):
        raise TypeError("A device array was used on the host.")

    def __reduce__(self):
        raise TypeError("A device array was sent out of its task.")

    def __len__(self):
        return len(self._values)

    shape = property(lambda self: self._values.shape)
    T = property(lambda self: ndarray(self._values.T))


for _name in "getitem setitem add mul truediv gt matmul iadd isub imul itruediv".split():  # noqa: SIM905
    setattr(ndarray, f"__{_name}__", _on_device(getattr(np.ndarray, f"__{_name}__")))
ndarray.__radd__, ndarray.__rmul__ = ndarray.__add__, ndarray.__mul__
ndarray.astype, ndarray.trace = _on_device(np.astype), _on_device(np.trace)
ndarray.max, ndarray.take = _on_device(np.max), _on_device(np.take)

add, arange, cos, eye, zeros = map(_on_device, (np.add, np.arange, np.cos, np.eye, np.zeros))
concatenate, flatnonzero = map(_on_device, (np.concatenate, np.flatnonzero))
ascontiguousarray, matmul, maximum = map(_on_device, (np.ascontiguousarray, np.matmul, np.maximum))
linalg = SimpleNamespace(
    **{name: _on_device(getattr(np.linalg, name)) for name in ("cholesky", "qr", "solve")}
)
_current = threading.local()


class Device:
    """As in CUDA, each thread starts on the first of the devices."""

    def __init__(self, number):
        self.id, self.pci_bus_id = number, f"0000:0{number}:00.0"

    def __enter__(self):
        _current.number = self.id

    def __exit__(self, *_):
        _current.number = 0


cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: 2), Device=Device)


def empty(shape, dtype=float):
    return ndarray(np.full(shape, np.nan).astype(dtype))


def asarray(values):
    return values if isinstance(values, ndarray) else ndarray(np.array(values))


def asnumpy(array, order="C"):
    downloads.append(array.shape)
    return array._values.copy(order)


@cache
def _build(source, name, options):
    # The host's counterpart of --fmad=false; without that, fuse wherever the processor can.
    flags = ["-ffp-contract=off"] if "--fmad=false" in options else ["-march=native"]
    flags += [option for option in options if option.startswith("-D")]
    header = Path(__file__).with_name("cuda_on_host.h")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/{name}.so"
        command = [COMPILER, "-std=c++17", "-O2", "-shared", "-fPIC", "-include", header, *flags]
        program = f"{source}\nLAUNCHER({name})\n".encode()
        subprocess.run([*command, "-x", "c++", "-", "-o", library], input=program, check=True)
        return ctypes.CDLL(library).launch


def RawKernel(source, name, options=()):
    def launch(grid, block, arguments):
        assert 0 < grid[0] < 2**31
        assert 0 < block[0] <= 1024
        values = [_by_value(argument) for argument in arguments]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        sizes = (ctypes.c_int * len(values))(*(value.nbytes for value in values))
        launches.append(name)
        devices_used.add(getattr(_current, "number", 0))
        if not _build(source, name, options)(grid[0], block[0], pointers, sizes, len(values)):
            raise TypeError(f"The arguments do not match those of {name}.")

    return launch


def _by_value(argument):
    if isinstance(argument, np.generic):
        return np.array(argument)
    # A raw kernel sees an address, and no strides.
    if isinstance(argument, ndarray) and argument._values.flags.c_contiguous:
        return np.array(argument._values.ctypes.data, np.uintp)
    raise TypeError(f"A kernel takes sized scalars and contiguous device arrays: {argument!r}")


def install():
    """Make this module the CuPy that the GPU back end sees in this process."""
    real = sys.modules.get("cupy")
    sys.modules.pop("dask_uat.network.backend.gpu", None)
    sys.modules["cupy"] = sys.modules[__name__]
    try:
        __import__("dask_uat.network.backend.gpu")
    finally:
        del sys.modules["cupy"]
        if real is not None:
            sys.modules["cupy"] = real
    launches.clear()
    downloads.clear()
    devices_used.clear()


@contextmanager
def installed():
    install()
    try:
        yield
    finally:
        del sys.modules["dask_uat.network.backend.gpu"]
