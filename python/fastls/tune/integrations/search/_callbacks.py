"""scikit-learn's callbacks, by its protocol for estimators. Before 1.9, every task is None."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])
HOOKS = BEGIN, END = "on_fit_task_begin", "on_fit_task_end"


def with_callbacks(fit: Method) -> Method:
    if find_spec("sklearn.callback") is None:
        return fit
    from sklearn import callback

    wrapped: Method = callback.with_callbacks(fit)
    return wrapped


def root_task(search: Any, max_subtasks: int) -> Any:
    # The protocol has an estimator call this inherited method of its own.
    start = getattr(search, "_init_callback_context", None)
    return start and start(max_subtasks=max_subtasks)


def subtask(task: Any, name: str, **options: Any) -> Any:
    return None if task is None else task.subcontext(task_name=name, **options)


@contextmanager
def observed(
    task: Any, search: Any, model: Any, X: Any, y: Any, metadata_by_hook: dict[str, Any]
) -> Iterator[None]:
    """Notify scikit-learn's callbacks of a fit: of `model`, or of the whole search if that is None.

    Hooks that get no metadata are absent from `metadata_by_hook`.
    """
    if task is None:
        yield
        return
    about = {"estimator": search, "X": X, "y": y}
    with task.propagate_callback_context(model) if model is not None else nullcontext():
        task.call_on_fit_task_begin(**about, metadata=metadata_by_hook.get(BEGIN) or None)
        try:
            yield
        finally:
            task.call_on_fit_task_end(**about, metadata=metadata_by_hook.get(END) or None)
