"""Gradient descent for one neuron, a row at a time."""

import numpy as np


def error(target, output, sign_output):
    return np.where(target * output > 0, 0, target) if sign_output else target - output


def batch_pass(Z, y, w, coef, sign_output):
    e = error(y, Z @ coef, sign_output)
    return (w * e) @ Z, w @ e**2


def stochastic_pass(Z, y, w, coef, sign_output, rate, slowing, seen, cut, decay, drift, lump):
    loss = 0.0
    for t, z in enumerate(Z):
        step = rate / np.sqrt(1 + slowing * (seen + t))
        if t % lump == 0:
            h = step * min(lump, len(Z) - t)
            coef = coef * np.maximum(1 - h * decay, 0) + h * drift
        e = error(y[t], z @ coef, sign_output)
        loss += w[t] * e**2
        gain = 1 / (z @ z) if cut and step * w[t] * (z @ z) > 1 else step * w[t]
        coef = coef + gain * e * z
    return coef, loss
