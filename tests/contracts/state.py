"""A look inside results, models and arguments."""

import hashlib

import numpy as np
import pandas as pd
import scipy.sparse

from fastls._stored import Stored


def parts(value):
    """The (key, part) pairs of a container, a sparse matrix or a stored object."""
    if isinstance(value, Stored):
        return sorted(value.__getstate__().items())
    if isinstance(value, pd.DataFrame):
        return [(name, np.asarray(column)) for name, column in value.items()]
    if scipy.sparse.issparse(value):
        return [(name, getattr(value, name)) for name in ("data", "indices", "indptr")]
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, (list, tuple)) else []


def leaves(value, path=()):
    """The (path, value) pairs of all that has no parts."""
    found = [leaf for key, part in parts(value) for leaf in leaves(part, (*path, key))]
    return found or [(path, value)]


def fingerprint(value):
    """Equal only for values with the same bits throughout."""

    def digest(leaf):
        if isinstance(leaf, np.ndarray) and leaf.dtype != object:
            return leaf.dtype.str, leaf.shape, hashlib.sha1(leaf.tobytes()).hexdigest()
        return repr(leaf.tolist() if isinstance(leaf, np.ndarray) else leaf)

    return {path: digest(leaf) for path, leaf in leaves(value)}


def replaced(value, path, new):
    """A copy with one part replaced. A stored object is rebuilt from its state, as by unpickling."""
    if not path:
        return new
    contents = dict(parts(value))
    contents[path[0]] = replaced(contents[path[0]], path[1:], new)
    if isinstance(value, Stored):
        loaded = object.__new__(type(value))
        loaded.__setstate__(contents)
        return loaded
    if isinstance(value, dict):
        return contents
    return getattr(type(value), "_make", type(value))(contents.values())
