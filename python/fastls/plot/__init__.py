"""Pictures of fits and studies. They need matplotlib, return their axes, and never call `show`."""

from fastls.plot._coefficients import coefficients
from fastls.plot._comparison import comparison
from fastls.plot._descent import loss_curves
from fastls.plot._event_study import event_study
from fastls.plot._linear import coefficient_path, cross_validation, residuals
from fastls.plot._pareto import pareto_front
from fastls.plot._step import smbo_step
from fastls.plot._study import history, importances, learning_curves, slices

__all__ = [
    "coefficient_path",
    "coefficients",
    "comparison",
    "cross_validation",
    "event_study",
    "history",
    "importances",
    "learning_curves",
    "loss_curves",
    "pareto_front",
    "residuals",
    "slices",
    "smbo_step",
]
