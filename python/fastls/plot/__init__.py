"""Pictures of fits and studies. They need matplotlib, return their axes, and never call `show`."""

from fastls.plot._study import history, slices

__all__ = ["history", "slices"]
