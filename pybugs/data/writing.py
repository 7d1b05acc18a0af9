"""Arrays as an R dump, which R, JAGS and pybugs all read."""

from collections.abc import Mapping

import numpy as np


def r_numbers(text: str) -> str:
    """Python's spelling of numbers changed to R's."""
    return text.replace("nan", "NA").replace("inf", "Inf")


def r_dump(arrays: Mapping[str, np.ndarray]) -> str:
    return "".join(f"`{name}` <-\n{_value(array)}\n" for name, array in sorted(arrays.items()))


def _value(array: np.ndarray) -> str:
    values = r_numbers(",".join(repr(x).removesuffix(".0") for x in array.ravel("F").tolist()))
    if array.ndim > 1:
        return f"structure(c({values}), .Dim = c({','.join(f'{n}L' for n in array.shape)}))"
    return f"c({values})" if array.ndim else values
