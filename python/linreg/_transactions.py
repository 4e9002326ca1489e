"""A fit changes an estimator all at once or not at all, and calls that add to its state take turns."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])

# The locks lie outside the estimators, which can therefore be pickled, copied and cloned like any others.
_locks: "weakref.WeakKeyDictionary[Any, threading.Lock]" = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_locks.clear)  # A child lacks the threads that would release them.


def all_or_nothing(method: Method) -> Method:
    """Runs a method that returns `self` on a shallow copy, whose attributes the estimator takes over if it succeeds.

    So neither an exception, Ctrl-C included, nor another thread meets half a fit. The method must replace
    attributes, and not change them in place.
    """

    @functools.wraps(method)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = object.__new__(type(self))
        draft.__dict__ = self.__dict__.copy()
        method(draft, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return cast(Method, run)


def one_at_a_time(method: Method) -> Method:
    """Makes threads that call the method on the same estimator wait for each other."""

    @functools.wraps(method)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _locks.setdefault(self, threading.Lock()):
            return method(self, *args, **kwargs)

    return cast(Method, run)
