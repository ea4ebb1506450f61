"""Ctrl-C reaches the kernels of gradient descent: the FMLP calls would otherwise run for many minutes."""

import _thread
import pickle
import threading

import numpy as np
import pytest

from fastls import Adaline, fmlp
from fastls.fmlp._ensemble import Ensemble, Rows

X = np.broadcast_to(np.arange(1.0, 2001), (10**6, 2000))
LAYERS = [(np.zeros(400), np.zeros((2000, 400))), (np.zeros(1), np.zeros((400, 1)))]


def interrupted(call):
    timer = threading.Timer(0.2, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        call()
    timer.join()


@pytest.mark.parametrize(
    "call",
    [
        lambda: fmlp.forward(LAYERS, X),
        lambda: fmlp.backward(LAYERS, X, X[:, 0]),
        lambda: Ensemble(2000, seed=0).outputs(Rows(X)),
        lambda: Ensemble(2000, seed=0).train(Rows(X), X[:, 0], np.arange(len(X)), 0.1, 0.1),
    ],
)
def test_fmlp_kernels_stop(call):
    interrupted(call)


def test_an_interrupted_fit_changes_nothing():
    model = Adaline(learning_rate=1e-6, n_epochs=2).fit([[0], [1]], [0, 1]).set_params(n_epochs=10**9)
    before = pickle.dumps(model)
    interrupted(lambda: model.fit([[0], [1], [2]], [0, 1, 3]))
    assert pickle.dumps(model) == before
