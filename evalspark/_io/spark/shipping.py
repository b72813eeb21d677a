"""Send kernels to executors by value: the package `_kernels`, and every module called `kernel` or `*_kernel`."""

import io
import re
import sys
import zlib
from collections import ChainMap
from typing import Any

from pyspark import cloudpickle

from evalspark._kernels.losses import Domain, Loss
from evalspark._kernels.wire import numpy_reducers
from evalspark._kernels.worker import ArrowFunction, unpickled


class _Pickler(cloudpickle.CloudPickler):
    dispatch_table = ChainMap(numpy_reducers(), cloudpickle.CloudPickler.dispatch_table)  # noqa: RUF012

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Loss | Domain):
            # A loss is declared beside its metric, in a module that the executors lack too.
            function = value.formula if isinstance(value, Loss) else value.holds
            if (module := sys.modules.get(getattr(function, "__module__", ""))) and not module.__name__.startswith(
                "numpy"
            ):
                cloudpickle.register_pickle_by_value(module)
        return super().reducer_override(value)  # type: ignore[no-untyped-call]


def is_kernel(module: str) -> bool:
    return bool(re.fullmatch(r"evalspark\.(_kernels(\..+)?|.+[._]kernel)", module))


def ship_kernels() -> None:
    """Call before handing Spark a function that uses a kernel."""
    for name, module in list(sys.modules.items()):
        if is_kernel(name):
            cloudpickle.register_pickle_by_value(module)


def shipped(function: ArrowFunction) -> ArrowFunction:
    """The stage in a form that runs on executors without evalspark, whichever NumPy they have."""
    ship_kernels()
    file = io.BytesIO()
    _Pickler(file, protocol=5).dump(function)  # type: ignore[no-untyped-call]
    pickled = zlib.compress(file.getvalue(), 1)
    return lambda batches: unpickled(pickled)(batches)
