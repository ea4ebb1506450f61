"""Factorized multilayer perceptrons: the forward and backward passes of one network."""

from fastls.fmlp._network import backward, forward

__all__ = ["backward", "forward"]
