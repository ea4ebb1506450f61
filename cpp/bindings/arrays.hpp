// NumPy arrays as the views that kernels take. Every size and index is checked here or in the binding that
// calls it, because unpickled state reaches the kernels without passing through Python's checks.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <stdexcept>

#include "bindings/gil.hpp"
#include "runtime/table.hpp"

namespace fastls::bindings {

namespace py = pybind11;

// A C-ordered array. An argument that a kernel writes to needs py::arg(...).noconvert(), or a copy may be
// written instead.
template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// Requires the given extents; −1 allows any.
void require_shape(const py::array& array, std::initializer_list<Index> shape, const char* name);

// A one-dimensional array of any real type and stride.
Column to_column(const py::array& array);

// `data` is the attribute of that name of a fastls._inputs.Table: an array of one or two dimensions, a list
// of columns, or the tuple (indptr, indices, data, n_columns) of a CSR matrix. None gives an empty table.
// In a list, the tuple (codes, places, width) stands for `width` indicator columns, and
// (codes, places, width, values) for those indicators times the values: see Column.
Table to_table(py::handle data);

template <class Values>
Array<typename Values::value_type> to_array(const Values& values, py::array::ShapeContainer shape) {
  Array<typename Values::value_type> array(std::move(shape));
  std::copy_n(values.begin(), array.size(), array.mutable_data());
  return array;
}

// All the values, in one dimension.
template <class Values>
Array<typename Values::value_type> to_array(const Values& values) {
  return to_array(values, {static_cast<Index>(values.size())});
}

}  // namespace fastls::bindings
