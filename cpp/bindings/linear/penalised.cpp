// Lasso, elastic net and non-negative fits.
#include <cmath>
#include <deque>

#include "bindings/linear/linear.hpp"
#include "linear/penalised/net_path.hpp"

namespace fastls::bindings {
namespace {

using namespace py::literals;

// The arguments and results of one path. See NetPath in core.pyi.
class PathArrays {
 public:
  // `penalties` is fits × k × 2.
  PathArrays(Index p, Index k, const Array<double>& penalties, bool positive) {
    require_shape(penalties, {-1, k, 2}, "the penalties");
    const Index fits = penalties.shape(0);
    require(fits > 0 && k > 0, "there must be a penalty and a target");
    for (const double* pair = penalties.data(); pair < penalties.data() + penalties.size(); pair += 2) {
      require(pair[0] >= 0 && pair[1] >= 0, "a penalty must be at least 0");
      penalties_.push_back({pair[0], pair[1]});
    }
    require_memory(8.0 * static_cast<double>(fits * k) * static_cast<double>(p + 6),
                   "the path's coefficients");
    Array<double> coef = py::module_::import("numpy").attr("zeros")(py::make_tuple(fits, p, k));
    Array<double> intercept({fits, k}), rss({fits, k}), gap({fits, k});
    Array<Index> steps({fits, k});
    path = {fits,
            penalties_.data(),
            positive,
            coef.mutable_data(),
            intercept.mutable_data(),
            rss.mutable_data(),
            gap.mutable_data(),
            steps.mutable_data()};
    found_ = py::dict("coef"_a = coef, "intercept"_a = intercept, "rss"_a = rss, "duality_gap"_a = gap,
                      "steps"_a = steps);
  }

  py::object result() const {
    found_["converged"] = ending == NetEnding::solved;
    return ending == NetEnding::needs_exact_moments ? py::none() : py::object(found_);
  }

  NetPath path{};
  NetEnding ending = NetEnding::solved;

 private:
  std::vector<Penalty> penalties_;
  py::dict found_;
};

// The same path for each problem, side by side.
py::list columns_paths(const py::list& given, const Array<double>& penalties, bool positive,
                       const std::vector<std::optional<Array<double>>>& starts, bool only_scored) {
  require(starts.size() == given.size(), "there must be a start or None for each problem");
  const py::tuple held(given);
  std::vector<const Columns*> problems;
  std::deque<PathArrays> paths;
  for (const auto& start : starts) {
    const Columns& columns = *problems.emplace_back(&held[problems.size()].cast<const Columns&>());
    if (start) require_shape(*start, {columns.features, columns.targets}, "the start");
    NetPath& path = paths.emplace_back(columns.features, columns.targets, penalties, positive).path;
    path.start = start ? start->data() : nullptr, path.only_scored = only_scored;
  }
  without_gil([&] {
    Team(HUGE_VAL).run(static_cast<Index>(paths.size()),
                       [&](Index i, int) { paths[i].ending = solve_net(*problems[i], paths[i].path); });
  });
  py::list results;
  for (const PathArrays& each : paths) results.append(each.result());
  return results;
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

  module.def("columns_paths", &columns_paths);

  module.def("net_origin", [](const Moments& moments, bool fit_intercept, bool positive) {
    require_filled(moments);
    return from_origin(without_gil([&] { return net_origin(moments, fit_intercept, positive); }));
  });

  module.def("net_path",
             [](const Moments& moments, bool fit_intercept, const Array<double>& penalties, bool positive) {
               require_filled(moments);
               PathArrays arrays(moments.features, moments.targets, penalties, positive);
               arrays.ending = without_gil([&] { return solve_net(moments, fit_intercept, arrays.path); });
               return arrays.result();
             });
}

}  // namespace fastls::bindings
