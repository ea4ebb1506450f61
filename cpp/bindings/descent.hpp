#pragma once

#include "bindings/arrays.hpp"
#include "linear/descent/scaled_rows.hpp"

namespace fastls::bindings {

// `scaling` is the 2 × columns shifts and scales, or None.
ScaledRows to_scaled_rows(py::handle x, py::handle scaling);

// The values of a contiguous array of `size` numbers of type T, or null for None. It never converts, so the
// pointer lasts as long as the argument.
template <class T>
const T* optional_values(py::handle object, Index size, const char* name) {
  if (object.is_none()) return nullptr;
  if (!py::isinstance<Array<T>>(object)) throw py::type_error(std::string(name) + " has the wrong type");
  const auto array = py::reinterpret_borrow<Array<T>>(object);
  require_shape(array, {size}, name);
  return array.data();
}

}  // namespace fastls::bindings
