#include "bindings/descent.hpp"

#include "linear/descent/descent.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {

ScaledRows to_scaled_rows(py::handle x, py::handle scaling) {
  Table table = to_table(x);
  require_memory(16 * static_cast<double>(table.cols), "scaling this many columns");
  if (scaling.is_none()) return ScaledRows(std::move(table));
  const auto array = scaling.cast<Array<double>>();
  require_shape(array, {2, table.cols}, "the scaling");
  const double *const shift = array.data(), *const scale = shift + table.cols;
  return ScaledRows(std::move(table), {shift, scale}, {scale, shift + array.size()});
}

namespace {

// `parts` are X, its scaling, fit_intercept, the weights and sign_output.
Neuron to_neuron(const py::tuple& parts, py::handle y, const Array<double>& coef) {
  require(parts.size() == 5, "a neuron has five parts");
  ScaledRows rows = to_scaled_rows(parts[0], parts[1]);
  const Index n = rows.table().rows;
  require_shape(coef, {rows.table().cols + 1}, "coef");
  return {std::move(rows), parts[2].cast<double>(), optional_values<double>(y, n, "y"),
          optional_values<double>(parts[3], n, "sample_weight"), parts[4].cast<bool>()};
}

py::tuple batch(const py::tuple& parts, py::handle y, const Array<double>& coef) {
  const Neuron neuron = to_neuron(parts, y, coef);
  Array<double> negative_gradient(neuron.size());
  double* const out = negative_gradient.mutable_data();
  return py::make_tuple(negative_gradient, without_gil([&] { return batch_pass(neuron, coef.data(), out); }));
}

py::tuple stochastic(const py::tuple& parts, py::handle y, const Array<double>& coef, double rate,
                     double slowing, double seen, bool cut, py::handle decay, py::handle drift, Index lump,
                     std::optional<std::uint64_t> shuffle) {
  const Neuron neuron = to_neuron(parts, y, coef);
  require(lump >= 1, "a lump has at least one row");
  const Steps steps{rate,
                    slowing,
                    seen,
                    cut,
                    optional_values<double>(decay, neuron.size(), "the decay"),
                    optional_values<double>(drift, neuron.size(), "the drift"),
                    lump,
                    shuffle};
  Array<double> moved(neuron.size(), coef.data());
  double* const out = moved.mutable_data();
  return py::make_tuple(moved, without_gil([&] { return stochastic_pass(neuron, steps, out); }));
}

Array<double> averages(py::handle x, py::handle sample_weight, Index origin_row) {
  const Table table = to_table(x);
  require(table.cols > 0 && origin_row >= 0 && origin_row < table.rows, "the origin must be a row of X");
  const double* const weights = optional_values<double>(sample_weight, table.rows, "sample_weight");
  require_memory(40 * static_cast<double>(table.cols), "averaging this many columns");
  Array<double> result({Index{5}, table.cols});
  double* const origin = result.mutable_data();
  without_gil([&] {
    table.read(origin_row, 1, origin, table.cols);
    column_averages(table, weights, origin, origin + table.cols);
  });
  return result;
}

}  // namespace

void register_descent(py::module_& module) {
  module.def("column_averages", &averages);
  module.def("batch_pass", &batch);
  module.def("stochastic_pass", &stochastic);
}

}  // namespace fastls::bindings
