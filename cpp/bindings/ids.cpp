#include "runtime/ids.hpp"

#include "bindings/arrays.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {

void register_ids(py::module_& module) {
  module.def("encode_integers", [](const py::array& values) {
    const Column column = to_column(values);
    const Index count = values.size();
    require_memory(4.0 * static_cast<double>(count), "numbering the ids");
    Array<std::int32_t> codes(count);
    std::int32_t* const out = codes.mutable_data();
    const auto firsts = without_gil([&] { return encode_integers(column, count, out); });
    return py::make_tuple(to_array(firsts), codes);
  });
}

}  // namespace fastls::bindings
