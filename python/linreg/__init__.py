"""Linear regression on CPUs and NVIDIA GPUs, with scikit-learn's interface."""

# The extension loads at once, since threadpoolctl limits only the OpenMP libraries that it finds loaded.
from . import _core

__version__ = _core.version

# Importing `typing` for this would take longer than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Imports the estimators on first use: scikit-learn takes a second, and the command needs none of it."""
        if name == "__all__" or not name.startswith("_"):
            from . import _public

            globals().update({each: getattr(_public, each) for each in ("__all__", *_public.__all__)})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})


del TYPE_CHECKING
