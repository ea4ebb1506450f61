#include "bindings/linear.hpp"

#include <cmath>

#include "linear/kernels/predict.hpp"
#include "linear/solve/fit.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {

Rows to_rows(py::handle x, py::handle y, py::handle weights) {
  Rows rows{to_table(x), to_table(y), std::nullopt};
  if (y.is_none()) rows.y.rows = rows.count();
  require(rows.y.rows == rows.count() && !rows.y.sparse, "y must be dense, with a row for each row of X");
  if (weights.is_none()) return rows;
  const Table column = to_table(weights);
  require(column.rows == rows.count() && column.columns.size() == 1, "there must be one weight for each row");
  rows.weights = column.columns[0];
  return rows;
}

Moments to_moments(const py::tuple& state) {
  require(state.size() == 7, "the stored moments are damaged");
  const auto part = [&](int i, std::initializer_list<Index> shape) {
    const Array<double> array = py::object(state[i]);
    require_shape(array, shape, "a part of the stored moments");
    std::vector<double> values(array.data(), array.data() + array.size());
    require(std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); }),
            "the stored moments are damaged");
    return values;
  };
  Moments moments;
  moments.epsilon = part(3, {-1});
  moments.scaling.shift = part(1, {-1});
  const Index p = static_cast<Index>(moments.epsilon.size()),
              m = static_cast<Index>(moments.scaling.shift.size());
  moments.features = p;
  moments.targets = m - p - 1;
  moments.scaling.scale = part(2, {m});
  moments.scaling.weight_scale = state[4].cast<double>();
  moments.rows = state[5].cast<Index>();
  moments.exact = py::bool_(state[6]);
  const std::vector<double> halves = part(0, {p + 2, m, 2});
  moments.sums.resize(halves.size() / 2);
  for (std::size_t e = 0; e < moments.sums.size(); ++e) moments.sums[e] = {halves[2 * e], halves[2 * e + 1]};
  const auto usable = [](double scale) { return std::isnormal(scale) && scale > 0; };
  // Two counts of rows must add without overflow.
  require(moments.targets >= 0 && moments.rows >= 0 && moments.rows < Index{1} << 62 &&
              (moments.rows == 0 || moments.weight().hi > 0) && usable(moments.scaling.weight_scale) &&
              std::all_of(moments.scaling.scale.begin(), moments.scaling.scale.end(), usable),
          "the stored moments are damaged");
  return moments;
}

py::tuple from_moments(Moments moments) {
  const Index p = moments.features, m = moments.width();
  // The array takes over the sums, which can be large.
  auto sums = std::make_unique<std::vector<DoubleDouble>>(std::move(moments.sums));
  const double* const halves = &sums->front().hi;
  const py::capsule owner(sums.get(),
                          [](void* held) { delete static_cast<std::vector<DoubleDouble>*>(held); });
  static_cast<void>(sums.release());
  return py::make_tuple(Array<double>({p + 2, m, Index{2}}, halves, owner),
                        to_array(moments.scaling.shift, {m}), to_array(moments.scaling.scale, {m}),
                        to_array(moments.epsilon, {p}), moments.scaling.weight_scale, moments.rows,
                        moments.exact);
}

std::vector<double> to_alphas(py::handle alpha, Index k) {
  std::vector<double> alphas(k);
  if (py::isinstance<py::float_>(alpha)) {
    alphas.assign(k, alpha.cast<double>());
  } else {
    const Array<double> array = py::reinterpret_borrow<py::object>(alpha);
    require_shape(array, {k}, "alpha");
    std::copy_n(array.data(), k, alphas.begin());
  }
  for (const double value : alphas)
    require(value >= 0 && std::isfinite(value), "alpha must be finite and at least 0");
  return alphas;
}

py::tuple from_solution(const Solution& solution) {
  const Index k = static_cast<Index>(solution.rss.size());
  return py::make_tuple(to_array(solution.coef, {static_cast<Index>(solution.coef.size()) / k, k}),
                        solution.intercept, solution.rss, solution.rank);
}

void register_linear(py::module_& module) {
  module.def("fit", [](py::handle x, py::handle y, py::handle weights, py::handle alpha, bool fit_intercept) {
    const Rows rows = to_rows(x, y, weights);
    require(rows.count() > 0 && rows.x.cols > 0 && rows.y.cols > 0, "X and y must not be empty");
    const std::vector<double> alphas = to_alphas(alpha, rows.y.cols);
    Fit out = without_gil([&] { return fit(rows, alphas, fit_intercept); });
    const char* const methods[] = {"primal", "dual", "iterative"};
    return py::make_tuple(
        methods[static_cast<int>(out.method)], from_solution(out.solution), out.rows,
        out.method == Method::iterative ? py::none() : py::object(from_moments(std::move(out.moments))),
        out.converged, out.minimum_norm);
  });

  module.def("describe", [](const py::tuple& state, py::handle alpha, bool fit_intercept) {
    Moments moments = to_moments(state);
    require(moments.rows > 0, "the moments hold no rows");
    const Index p = moments.features;
    const double penalty = to_alphas(alpha, 1)[0];
    const Statistics out = without_gil([&] {
      Team team(factor_nanoseconds(moments));
      return Ladder(moments, nullptr, fit_intercept, team).describe(penalty);
    });
    const Index columns = static_cast<Index>(out.root.size()) / std::max<Index>(p, 1);
    return py::make_tuple(out.rank, out.effective_dof, to_array(out.errors, {p}), out.intercept_error,
                          to_array(out.root, {p, columns}), to_array(out.means, {p}), out.weight);
  });

  module.def("predict", [](py::handle x, const Array<double>& coef, const Array<double>& intercept) {
    const Table table = to_table(x);
    require_shape(coef, {table.cols, -1}, "coef");
    const Index k = coef.shape(1);
    require_shape(intercept, {k}, "intercept");
    require_memory(8.0 * static_cast<double>(table.rows) * static_cast<double>(k), "the prediction");
    Array<double> out({table.rows, k});
    double* const values = out.mutable_data();
    without_gil([&] { predict(table, coef.data(), intercept.data(), k, values); });
    return out;
  });
}

}  // namespace fastls::bindings
