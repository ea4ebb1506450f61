"""Pickles with a gap where the path of their database stood, so that they open on any machine."""

import io
import pickle

# In protocol 5, NumPy 2 names a module that NumPy 1.26 lacks.
PROTOCOL = 4


def dumps(value, path):
    class Pickler(pickle.Pickler):
        def persistent_id(self, part):
            return "storage" if isinstance(part, str) and part == str(path) else None

    Pickler(file := io.BytesIO(), PROTOCOL).dump(value)
    return file.getvalue()


class Unpickler(pickle.Unpickler):
    """Fills the gap with `path`, and lists the classes and functions that the pickle names."""

    def __init__(self, data, path=None):
        super().__init__(io.BytesIO(data))
        self.path, self.named = path, set()

    def persistent_load(self, gap):
        return str(self.path)

    def find_class(self, module, name):
        self.named.add((module, name))
        return super().find_class(module, name)
