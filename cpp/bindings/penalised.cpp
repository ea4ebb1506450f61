// Lasso, elastic net and non-negative fits.
#include <cmath>

#include "bindings/linear.hpp"
#include "linear/penalised/net_path.hpp"

namespace fastls::bindings {
namespace {

using namespace py::literals;

// See NetPath in core.pyi. `penalties` is fits × k × 2.
template <class Solve>
py::object net_path(Index p, Index k, const Array<double>& penalties, bool positive, Solve solve) {
  require_shape(penalties, {-1, k, 2}, "the penalties");
  const Index fits = penalties.shape(0);
  require(fits > 0 && k > 0, "there must be a penalty and a target");
  std::vector<Penalty> each;
  for (const double* pair = penalties.data(); pair < penalties.data() + penalties.size(); pair += 2) {
    require(pair[0] >= 0 && pair[1] >= 0, "a penalty must be at least 0");
    each.push_back({pair[0], pair[1]});
  }
  require_memory(8.0 * static_cast<double>(fits * k) * static_cast<double>(p + 6), "the path's coefficients");
  Array<double> coef = py::module_::import("numpy").attr("zeros")(py::make_tuple(fits, p, k));
  Array<double> intercept({fits, k}), rss({fits, k}), gap({fits, k});
  Array<Index> steps({fits, k});
  const NetPath path{fits,
                     each.data(),
                     positive,
                     coef.mutable_data(),
                     intercept.mutable_data(),
                     rss.mutable_data(),
                     gap.mutable_data(),
                     steps.mutable_data()};
  const NetEnding ending = without_gil([&] { return solve(path); });
  if (ending == NetEnding::needs_exact_moments) return py::none();
  return py::dict("coef"_a = coef, "intercept"_a = intercept, "rss"_a = rss, "duality_gap"_a = gap,
                  "steps"_a = steps, "converged"_a = ending == NetEnding::solved);
}

py::tuple from_origin(const NetOrigin& origin) {
  return py::make_tuple(origin.weight, origin.l1, origin.least_variance, to_array(origin.squares));
}

}  // namespace

void register_penalised(py::module_& module) {
  py::class_<Columns>(module, "Columns", py::module_local());

  module.def("copy_columns", [](py::handle x, py::handle y, py::handle weights, bool fit_intercept) {
    const Rows rows = to_rows(x, y, weights);
    require(rows.count() > 0 && rows.x.cols > 0 && rows.y.cols > 0,
            "there must be rows, features and a target");
    return without_gil([&] { return Columns(rows, fit_intercept); });
  });

  module.def("columns_origin", [](const Columns& columns, bool positive) {
    return from_origin(without_gil([&] { return net_origin(columns, positive); }));
  });

  module.def("columns_path", [](const Columns& columns, const Array<double>& penalties, bool positive) {
    return net_path(columns.features, columns.targets, penalties, positive,
                    [&](const NetPath& path) { return solve_net(columns, path); });
  });

  module.def("net_origin", [](const Moments& moments, bool fit_intercept, bool positive) {
    require_filled(moments);
    return from_origin(without_gil([&] { return net_origin(moments, fit_intercept, positive); }));
  });

  module.def("net_path",
             [](const Moments& moments, bool fit_intercept, const Array<double>& penalties, bool positive) {
               require_filled(moments);
               return net_path(moments.features, moments.targets, penalties, positive,
                               [&](const NetPath& path) { return solve_net(moments, fit_intercept, path); });
             });
}

}  // namespace fastls::bindings
