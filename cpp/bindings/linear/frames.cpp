// The levels and missing values of frames.
#include "bindings/linear/linear.hpp"
#include "linear/moments/combining/complement.hpp"
#include "runtime/memory.hpp"
#include "runtime/survey.hpp"

namespace fastls::bindings {

void register_frames(py::module_& module) {
  module.def("rows_of_codes", [](const py::array& codes, Index n_codes, std::optional<py::array> weights) {
    const Column column = to_column(codes);
    const Index rows = codes.size();
    require(n_codes >= 0 && (!weights || weights->size() == rows), "there must be one weight for each code");
    require_memory(16.0 * static_cast<double>(n_codes), "this many levels");
    const std::optional<Column> counted = weights ? std::optional(to_column(*weights)) : std::nullopt;
    return to_array(without_gil([&] { return rows_of_codes(column, rows, n_codes, counted); }), {n_codes});
  });

  module.def(
      "mark_missing",
      [](py::handle data, Array<std::uint8_t>& missing) {
        const Table table = to_table(data);
        require_shape(missing, {table.rows}, "missing");
        std::uint8_t* const out = missing.mutable_data();
        return without_gil([&] { return mark_missing(table, out); });
      },
      py::arg("table"), py::arg("missing").noconvert());

  module.def("has_non_finite", [](py::handle data, const Array<std::int64_t>& rows) {
    const Table table = to_table(data);
    const std::int64_t* const first = rows.data();
    const Index count = rows.size();
    require(std::all_of(first, first + count, [&](std::int64_t row) { return row >= 0 && row < table.rows; }),
            "a row is out of range");
    return without_gil([&] { return has_non_finite(table, first, count); });
  });

  module.def("with_complement", [](const Moments& moments, Index first, Index count) {
    require(first >= 0 && count >= 0 && count <= moments.features && first <= moments.features - count,
            "the moments have fewer features");
    return without_gil([&] { return with_complement(moments, first, count); });
  });
}

}  // namespace fastls::bindings
