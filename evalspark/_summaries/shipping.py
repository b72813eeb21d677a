"""Send `evalspark._kernels` to executors by value."""

from pyspark import cloudpickle

from evalspark import _kernels


def ship_kernels() -> None:
    """Call before handing Spark a function that uses a kernel."""
    cloudpickle.register_pickle_by_value(_kernels)
