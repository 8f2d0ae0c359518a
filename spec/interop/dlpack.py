"""NumPy and libmoonwarp share memory through DLPack capsules. PyTorch is tried too where it is installed."""

import ctypes
import gc
import importlib.util
import mmap
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
from harness import EXECUTABLE

mw = ctypes.CDLL(str(Path(EXECUTABLE).parent / "lua" / "moonwarp" / "libmoonwarp.so"))
mw.mw_last_error.restype = mw.mw_dtype_name.restype = ctypes.c_char_p
mw.mw_tensor_data.restype = ctypes.c_void_p
mw.mw_tensor_is_writable.restype = ctypes.c_bool

python = ctypes.pythonapi
python.PyCapsule_New.restype = ctypes.py_object
python.PyCapsule_GetPointer.restype = ctypes.c_void_p

# A capsule keeps the address of its name, so the names live here. The key says whether the struct is a legacy one.
NAMES = {False: b"dltensor_versioned", True: b"dltensor"}
USED_NAMES = {legacy: b"used_" + name for legacy, name in NAMES.items()}
TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128".split()


def call(name, *arguments):
    """Calls a function whose last argument receives a pointer."""
    out = ctypes.c_void_p()
    if getattr(mw, name)(*arguments, ctypes.byref(out)) != 0:
        raise ValueError(mw.mw_last_error().decode())
    return out


def take(array, legacy=False):
    capsule = ctypes.py_object(array.__dlpack__() if legacy else array.__dlpack__(max_version=(1, 0)))
    managed = ctypes.c_void_p(python.PyCapsule_GetPointer(capsule, NAMES[legacy]))
    tensor = call("mw_from_dlpack_legacy" if legacy else "mw_from_dlpack", managed)
    python.PyCapsule_SetName(capsule, USED_NAMES[legacy])
    return tensor


class Offer:
    """What from_dlpack takes."""

    def __init__(self, tensor, legacy=False):
        self.tensor, self.legacy = tensor, legacy

    def __dlpack__(self, **_):
        managed = call("mw_to_dlpack_legacy" if self.legacy else "mw_to_dlpack", self.tensor)
        return python.PyCapsule_New(managed, NAMES[self.legacy], None)

    def __dlpack_device__(self):
        return 1, 0


def give(tensor, legacy=False):
    array = np.from_dlpack(Offer(tensor, legacy))
    mw.mw_release(tensor)
    return array


def live_bytes():
    stats = (ctypes.c_int64 * 5)(40)
    assert mw.mw_memory_usage(0, stats) == 0
    return stats[1]


def views(dtype):
    whole = (np.arange(120) % 7).astype(dtype).reshape(4, 5, 6)
    return [whole, whole.T, whole[1:, ::-2, 2::3], whole[:, None, 2], whole[2, 3, 4, ...], whole[:, :0]]


def check_every_type_and_layout(_):
    for dtype in TYPES:
        for legacy in (False, True):
            for array in views(dtype):
                tensor = take(array, legacy)
                assert mw.mw_dtype_name(mw.mw_tensor_dtype(tensor)).decode() == dtype
                np.testing.assert_array_equal(give(call("mw_clone", tensor), legacy), array, strict=True)
                if min(array.strides, default=0) < 0:  # PyTorch would abort on it, so it is not given out
                    np.testing.assert_raises_regex(ValueError, "backwards", give, tensor, legacy)
                    continue
                back = give(tensor, legacy)
                np.testing.assert_array_equal(back, array, strict=True)
                assert array.size == 0 or back.ctypes.data == array.ctypes.data


def check_writes_reach_the_other_side(_):
    array = np.zeros((3, 4))
    target, source = take(array[:, ::2]), take(np.array([1.0, 2.0]))
    assert mw.mw_assign(target, source) == 0
    give(target)[0, 0] = 7
    mw.mw_release(source)
    np.testing.assert_array_equal(array, [[7, 0, 2, 0], [1, 0, 2, 0], [1, 0, 2, 0]])


def check_read_only(_):
    array = np.arange(4.0)
    array.flags.writeable = False
    tensor, source = take(array), take(np.ones(4))
    assert not mw.mw_tensor_is_writable(tensor) and mw.mw_tensor_is_writable(source)
    assert mw.mw_assign(tensor, source) != 0 and b"read-only" in mw.mw_last_error()
    assert not give(tensor).flags.writeable and give(source).flags.writeable
    np.testing.assert_array_equal(array, [0, 1, 2, 3])


def check_a_refusal_leaves_the_array_with_numpy(_):
    array = np.zeros(3, np.float16)
    references = sys.getrefcount(array)
    with np.testing.assert_raises_regex(ValueError, "float16"):
        take(array)
    gc.collect()
    assert sys.getrefcount(array) == references


def on_threads(work, items):
    threads = [threading.Thread(target=work, args=(item,)) for item in items]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def check_numpy_memory_is_given_back_once_from_any_thread(_):
    for legacy in (False, True):
        array = np.arange(1000.0)
        references = sys.getrefcount(array)
        tensor = take(array, legacy)
        aliases = [call("mw_detach", tensor) for _ in range(8)]
        mw.mw_release(tensor)
        assert sys.getrefcount(array) == references + 1
        on_threads(mw.mw_release, aliases)
        assert sys.getrefcount(array) == references

        tensor, alive = take(array, legacy), weakref.ref(array)
        del array
        assert alive() is not None
        mw.mw_release(tensor)
        assert alive() is None


def check_our_memory_lives_until_the_last_array_goes(_):
    for legacy in (False, True):
        before, source = live_bytes(), take(np.arange(1000.0))
        tensor = call("mw_clone", source)
        holders = [[np.from_dlpack(Offer(tensor, legacy))] for _ in range(8)]
        mw.mw_release(source)
        mw.mw_release(tensor)
        assert live_bytes() == before + 8000 and holders[0][0].sum() == 499500
        on_threads(list.clear, holders)
        assert live_bytes() == before


def at_the_edge(values):
    """A copy that ends where a forbidden page begins. Our own blocks have slack; another runtime's may have none."""
    pages = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, pages + mmap.PAGESIZE)
    array = np.frombuffer(memory, values.dtype, values.size, pages - values.nbytes).reshape(values.shape)
    array[...] = values
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(array.ctypes.data + array.nbytes), mmap.PAGESIZE, 0) == 0
    return array


def check_ops_stay_inside_borrowed_memory(_):
    random = np.random.default_rng(0)
    for dtype in (np.float32, np.float64):
        for channels in (1, 2, 3, 5):
            data = random.random((1, 3, 5, 7, channels)).astype(dtype)
            cells = np.indices((3, 5, 7)).reshape(3, -1).T[None].astype(dtype)
            tensor, points = take(at_the_edge(data)), take(at_the_edge(cells))
            sampled = give(call("mw_resample", tensor, points, None))
            np.testing.assert_array_equal(sampled.reshape(data.shape), data)
            total = give(call("mw_reduce", 0, tensor, None, 0, False))
            np.testing.assert_allclose(total, data.sum(dtype=np.float64), rtol=1e-5)
            np.testing.assert_array_equal(give(call("mw_sort", tensor, ctypes.c_int64(3), False)), np.sort(data, 3))
            mw.mw_release(tensor)
            mw.mw_release(points)


if importlib.util.find_spec("torch"):

    def check_pytorch(_):
        import torch

        for dtype in TYPES:
            for legacy in (False, True):
                theirs = torch.from_numpy(views(dtype)[0]).permute(2, 0, 1)[1::2, 1:]
                before, tensor = live_bytes(), take(theirs, legacy)
                copy = call("mw_clone", tensor)
                same, ours = torch.from_dlpack(Offer(tensor, legacy)), torch.from_dlpack(Offer(copy, legacy))
                mw.mw_release(tensor)
                mw.mw_release(copy)
                assert same.data_ptr() == theirs.data_ptr() and same.stride() == theirs.stride()
                np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)
                del ours
                assert live_bytes() == before
