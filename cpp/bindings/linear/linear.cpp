#include "bindings/linear/linear.hpp"

#include <cmath>

#include "kernels/predict.hpp"
#include "linear/inference/statistics.hpp"
#include "linear/methods/fit.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

using namespace py::literals;

const char* name_of(Method method) {
  constexpr const char* kNames[] = {"primal", "dual", "iterative"};
  return kNames[static_cast<int>(method)];
}

// Room for the product of a table and a matrix.
Array<double> product_array(const Table& table, const Array<double>& right) {
  require_shape(right, {table.cols, -1}, "coef");
  const Index k = right.shape(1);
  require_memory(8.0 * static_cast<double>(table.rows) * static_cast<double>(k), "the prediction");
  return Array<double>({table.rows, k});
}

}  // namespace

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

py::dict from_solution(const Solution& solution) {
  const Index k = static_cast<Index>(solution.rss.size());
  const Index rank = *std::max_element(solution.rank.begin(), solution.rank.end());
  return py::dict("coef"_a = to_array(solution.coef, {static_cast<Index>(solution.coef.size()) / k, k}),
                  "intercept"_a = solution.intercept, "rss"_a = solution.rss,
                  "doubtful"_a = solution.doubtful,
                  "rank"_a = rank >= 0 ? std::optional(rank) : std::nullopt);
}

py::dict from_fit(Fit fit) {
  py::dict found = from_solution(fit.solution);
  found["method"] = name_of(fit.method);
  found["rows"] = fit.rows;
  found["moments"] = fit.method == Method::iterative ? py::none() : py::cast(std::move(fit.moments));
  return found;
}

py::tuple from_halves(const std::vector<DoubleDouble>& values) {
  const auto size = static_cast<Index>(values.size());
  Array<double> hi(size), lo(size);
  for (Index i = 0; i < size; ++i) hi.mutable_data()[i] = values[i].hi, lo.mutable_data()[i] = values[i].lo;
  return py::make_tuple(hi, lo);
}

void register_linear(py::module_& module) {
  module.def("is_wide", &is_wide);
  module.def("choose_method",
             [](py::handle x, bool unpenalised) { return name_of(choose_method(to_table(x), unpenalised)); });

  module.def("fit", [](py::handle x, py::handle y, py::handle weights, py::handle alpha, bool fit_intercept) {
    const Rows rows = to_rows(x, y, weights);
    require(rows.count() > 0 && rows.y.cols > 0, "there must be rows and a target");
    const std::vector<double> alphas = to_alphas(alpha, rows.y.cols);
    return from_fit(without_gil([&] { return fit(rows, alphas, fit_intercept); }));
  });

  module.def("solve_moments", [](const Moments& moments, py::handle alpha, bool fit_intercept) {
    require_filled(moments);
    require(moments.targets > 0, "the moments hold no target");
    const std::vector<double> alphas = to_alphas(alpha, moments.targets);
    std::optional<Moments> changed;
    py::dict found = from_solution(without_gil([&] {
      Team team(factor_nanoseconds(moments));
      Ladder ladder(moments, nullptr, fit_intercept, team);
      Solution solution = ladder.solve(alphas);
      changed = ladder.release_exact();
      return solution;
    }));
    found["moments"] = std::move(changed);
    return found;
  });

  module.def("describe", [](const Moments& moments, py::handle alpha, bool fit_intercept) {
    require(moments.rows > 0, "the moments hold no rows");
    const Index p = moments.features;
    const double penalty = to_alphas(alpha, 1)[0];
    const Statistics out = without_gil([&] {
      Team team(factor_nanoseconds(moments));
      Ladder ladder(moments, nullptr, fit_intercept, team);
      return describe(ladder, penalty);
    });
    const Index columns = static_cast<Index>(out.root.size()) / std::max<Index>(p, 1);
    return py::dict("rank"_a = out.rank, "effective_dof"_a = out.effective_dof,
                    "errors"_a = to_array(out.errors, {p}), "intercept_error"_a = out.intercept_error,
                    "root"_a = to_array(out.root, {p, columns}), "means"_a = to_array(out.means, {p}),
                    "weight"_a = out.weight);
  });

  module.def("predict", [](py::handle x, const Array<double>& coef, const Array<double>& intercept) {
    const Table table = to_table(x);
    Array<double> out = product_array(table, coef);
    require_shape(intercept, {out.shape(1)}, "intercept");
    double* const values = out.mutable_data();
    without_gil([&, k = out.shape(1)] { predict(table, coef.data(), intercept.data(), k, values); });
    return out;
  });

  module.def("multiply", [](py::handle x, const Array<double>& right) {
    const Table table = to_table(x);
    Array<double> out = product_array(table, right);
    double* const values = out.mutable_data();
    without_gil([&, k = out.shape(1)] { multiply(table, right.data(), k, values); });
    return out;
  });
}

}  // namespace fastls::bindings
