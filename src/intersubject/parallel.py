"""The one parallel map: threads by default, processes or Dask under `joblib.parallel_config`."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(
    function: Callable[..., Result], items: Iterable[Item], *shared: Any
) -> list[Result]:
    """Return `[function(item, *shared) for item in items]`, computed on all workers.

    `function` is defined at module level and changes none of its arguments, because it may run on
    another machine. Large data goes in `shared`, which is sent to each worker once.
    """
    with threadpool_limits(1):
        return Parallel(n_jobs=-1, prefer="threads")(
            delayed(function)(item, *shared) for item in items
        )
