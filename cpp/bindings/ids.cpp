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

  module.def("encode_text", [](const Array<std::int64_t>& offsets, const Array<std::uint8_t>& bytes,
                               const std::optional<Array<std::uint8_t>>& missing) {
    const Index count = offsets.size() - 1, size = bytes.size();
    require(count >= 0 && (!missing || missing->size() == count), "there must be one more offset than rows");
    require_memory(4.0 * static_cast<double>(count), "numbering the ids");
    Array<std::int32_t> codes(count);
    std::int32_t* const out = codes.mutable_data();
    const auto* const text = reinterpret_cast<const char*>(bytes.data());
    const std::uint8_t* const marks = missing ? missing->data() : nullptr;
    const auto firsts =
        without_gil([&] { return encode_text(offsets.data(), text, size, marks, count, out); });
    return py::make_tuple(to_array(firsts), codes);
  });
}

}  // namespace fastls::bindings
