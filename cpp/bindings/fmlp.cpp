#include "bindings/descent.hpp"
#include "fmlp/network.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

using Sizes = std::vector<Index>;

fmlp::Shape to_shape(const Sizes& sizes, Index factors) {
  require(sizes.size() >= 2 && sizes.back() == 1, "a network has at least one layer and one output");
  require(factors >= 0 && *std::min_element(sizes.begin(), sizes.end()) >= 1, "a layer is empty");
  // Counted in floating point first, because damaged sizes could wrap around to the right total.
  const auto real = [](Index n) { return static_cast<double>(n); };
  double weights = real(sizes[0]) * real(sizes[1]) * real(factors);
  for (std::size_t l = 1; l < sizes.size(); ++l) weights += (real(sizes[l - 1]) + 1) * real(sizes[l]);
  require(weights < 0x1p52, "weights has the wrong shape");
  return {sizes, factors};
}

// `rows` is a table, its 2 × columns shifts and scales or None, and each row's indicator or None.
fmlp::Inputs to_inputs(const py::tuple& rows, Index n_inputs) {
  require(rows.size() == 3, "the inputs have three parts");
  ScaledRows scaled = to_scaled_rows(rows[0], rows[1]);
  const Index n = scaled.table().rows, n_indicators = n_inputs - scaled.table().cols;
  require(n_indicators >= 0, "X has more columns than the network has inputs");
  return {std::move(scaled), optional_values<std::int64_t>(rows[2], n, "the indicator"), n_indicators};
}

fmlp::Inputs plain_inputs(py::handle x, Index n_inputs) {
  Table table = to_table(x);
  require(table.cols == n_inputs, "X has the wrong shape");
  return {ScaledRows(std::move(table))};
}

Array<double> forward(const Sizes& sizes, Index factors, const Array<double>& weights, py::handle x) {
  const fmlp::Shape shape = to_shape(sizes, factors);
  require_shape(weights, {shape.weights}, "weights");
  const fmlp::Inputs inputs = plain_inputs(x, sizes[0]);
  require_memory(8 * static_cast<double>(inputs.rows()), "the outputs");
  Array<double> outputs(inputs.rows());
  double* const out = outputs.mutable_data();
  without_gil([&] { fmlp::forward(shape, weights.data(), inputs, out); });
  return outputs;
}

Array<double> backward(const Sizes& sizes, Index factors, const Array<double>& weights, py::handle x,
                       const py::array& output_grad) {
  const fmlp::Shape shape = to_shape(sizes, factors);
  require_shape(weights, {shape.weights}, "weights");
  const fmlp::Inputs inputs = plain_inputs(x, sizes[0]);
  require_shape(output_grad, {inputs.rows()}, "output_grad");
  const Column column = to_column(output_grad);
  Array<double> gradient(shape.weights);
  double* const out = gradient.mutable_data();
  std::fill_n(out, shape.weights, 0.0);
  without_gil([&] { fmlp::backward(shape, weights.data(), inputs, column, out); });
  return gradient;
}

void train(const Sizes& sizes, Index factors, Array<float> weights, const py::tuple& rows,
           const Array<float>& y, py::handle held_out, const Array<std::int64_t>& visits, float first_rate,
           float last_rate) {
  const fmlp::Shape shape = to_shape(sizes, factors);
  require_shape(weights, {-1, shape.weights, fmlp::kGroup}, "weights");
  const fmlp::Inputs inputs = to_inputs(rows, sizes[0]);
  require_shape(y, {inputs.rows()}, "y");
  const fmlp::Targets targets{y.data(), optional_values<std::uint8_t>(held_out, inputs.rows(), "held_out")};
  float* const out = weights.mutable_data();
  without_gil([&] {
    fmlp::train(shape, out, weights.shape(0), inputs, targets, {visits.data(), visits.size()}, first_rate,
                last_rate);
  });
}

Array<float> predict(const Sizes& sizes, Index factors, const Array<float>& weights, const py::tuple& rows,
                     const Array<std::int64_t>& visits) {
  const fmlp::Shape shape = to_shape(sizes, factors);
  require_shape(weights, {-1, shape.weights, fmlp::kGroup}, "weights");
  require(weights.shape(0) > 0, "an ensemble has at least one member");
  const fmlp::Inputs inputs = to_inputs(rows, sizes[0]);
  const Index groups = weights.shape(0), count = visits.size(), members = groups * fmlp::kGroup;
  require_memory(4 * static_cast<double>(count) * static_cast<double>(members), "the members' outputs");
  Array<float> outputs({count, members});
  float* const out = outputs.mutable_data();
  without_gil([&] { fmlp::predict(shape, weights.data(), groups, inputs, {visits.data(), count}, out); });
  return outputs;
}

}  // namespace

void register_fmlp(py::module_& module) {
  module.def("fmlp_forward", &forward);
  module.def("fmlp_backward", &backward);
  module.def("fmlp_train", &train, py::arg(), py::arg(), py::arg().noconvert(), py::arg(), py::arg(),
             py::arg(), py::arg(), py::arg(), py::arg());
  module.def("fmlp_predict", &predict);
}

}  // namespace fastls::bindings
