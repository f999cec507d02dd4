"""The user's array library: their tensors to float64 and back, and their random generators.

No framework is imported until it is asked for.
"""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from fplab.base import arguments
from fplab.base.arguments import Array
from fplab.base.errors import InputError

LIBRARIES = ("numpy", "torch", "jax")


def checked(array: Any) -> str:
    """The name of a library that is installed."""
    name = arguments.choice(array, "array", LIBRARIES)
    try:
        import_module(name)
    except ImportError:
        raise InputError(
            f"array = {name!r} needs that library. Install it with: pip install {name}"
        ) from None
    return name


def _is(value: Any, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def to_numpy(value: Any, name: str) -> Array:
    """Any library's array as float64. It may share memory with `value`."""
    if _is(value, "torch", "Tensor"):
        value = value.detach().cpu().double().numpy()
    elif _is(value, "jax", "Array"):
        value = np.asarray(value, np.float64)
    return arguments.reals(value, name, finite=False)


def from_numpy(values: Array, library: str, like: Any = None) -> Any:
    """A copy in `library`: with the type of `like` if that holds floats, or else the default."""
    whole = values.dtype.kind == "i"
    if library == "torch":
        torch = import_module("torch")
        if _is(like, "torch", "Tensor") and like.is_floating_point():
            return torch.tensor(values, dtype=like.dtype, device=like.device)
        return torch.tensor(values, dtype=torch.int64 if whole else torch.get_default_dtype())
    dtype = getattr(like, "dtype", None)
    kept = dtype if isinstance(dtype, np.dtype) and dtype.kind in "fV" else None  # V: bfloat16
    return np.array(values, kept) if library == "numpy" else _jnp().array(values, kept)


def _jnp() -> Any:
    return import_module("jax.numpy")


def rounding(value: Any) -> float:
    """The relative rounding error of an array's type."""
    if _is(value, "torch", "Tensor") and value.is_floating_point():
        return float(sys.modules["torch"].finfo(value.dtype).eps) / 2
    dtype: Any = getattr(value, "dtype", None)
    return float(np.finfo(dtype if getattr(dtype, "kind", "") == "f" else np.float64).eps) / 2


def traced(*values: Any) -> bool:
    """Whether JAX is compiling, so that some of the values have no numbers yet."""
    return any(_is(value, "jax.core", "Tracer") for value in values)


def lifted(f: Callable[[Array, Array], Array], library: str) -> Callable[[Any, Any], Any]:
    """A function of float64 points and times, for a library's arrays. It works under `jax.jit`."""

    def plain(x: Any, t: Any) -> Array:
        return f(to_numpy(x, "x"), to_numpy(t, "t"))

    def called_back(x: Any, t: Any) -> Array:
        return np.asarray(plain(np.asarray(x), np.asarray(t)), x.dtype)

    def model(x: Any, t: Any) -> Any:
        if not traced(x, t):
            return from_numpy(np.asarray(plain(x, t)), library, x)
        jax, x = import_module("jax"), _jnp().asarray(x)
        result = jax.ShapeDtypeStruct(x.shape, x.dtype)
        return jax.pure_callback(called_back, result, x, t, vmap_method="broadcast_all")

    return model


def generator(library: str, seed: int) -> Any:
    """A NumPy or PyTorch generator, or a JAX key."""
    if library == "torch":
        return import_module("torch").Generator().manual_seed(seed)
    return (
        import_module("jax").random.key(seed % 2**31)
        if library == "jax"
        else np.random.default_rng(seed)
    )


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators of Python, NumPy and PyTorch, and restores them afterwards."""
    # PyTorch's and NumPy's are one algorithm, so equal seeds would give equal streams.
    seeds = np.random.SeedSequence(seed).generate_state(3).tolist()
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    legacy = np.random.mtrand._rand
    saved = random.getstate(), legacy.get_state(False), None if torch is None else torch.get_state()
    random.seed(seeds[0])
    legacy.seed(seeds[1])
    if torch is not None:
        torch.manual_seed(seeds[2])
    try:
        yield
    finally:
        random.setstate(saved[0])
        legacy.set_state(saved[1])
        if torch is not None:
            torch.set_state(saved[2])
