// Many fits at once, and fits of rows that arrive in parts.
#include "bindings/linear.hpp"
#include "linear/stream.hpp"

namespace fastls::bindings {

void register_many(py::module_& module) {
  module.def("add_moments", [](const py::tuple& one, const py::tuple& other) {
    const Moments a = to_moments(one), b = to_moments(other);
    require(a.features == b.features && a.targets == b.targets, "the moments differ in their columns");
    return from_moments(without_gil([&] { return add_moments(a, b); }));
  });
}

}  // namespace fastls::bindings
