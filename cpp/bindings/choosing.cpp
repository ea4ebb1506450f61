// Ridge paths, cross-validation and best subsets.
#include "bindings/linear.hpp"
#include "linear/selection/held_out.hpp"
#include "linear/selection/path.hpp"
#include "linear/selection/subsets.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

Moments to_filled_moments(const py::tuple& state) {
  Moments moments = to_moments(state);
  require(moments.rows > 0 && moments.features > 0, "the moments hold no rows or no features");
  return moments;
}

void require_columns(const Rows& rows, const Moments& moments) {
  require(rows.count() > 0 && rows.x.cols == moments.features && rows.y.cols == moments.targets,
          "the rows must have the columns of the moments");
}

// The solutions, and the moments if they had to be made exact.
py::tuple solve_path(py::handle x, py::handle y, py::handle weights, const py::tuple& state,
                     const py::list& path, bool fit_intercept) {
  Moments moments = to_filled_moments(state);
  require(moments.targets > 0, "the moments hold no target");
  const Rows rows = to_rows(x, y, weights);
  if (!x.is_none()) require_columns(rows, moments);
  const Rows* const given = x.is_none() ? nullptr : &rows;
  const bool was_exact = moments.exact;
  py::list solutions;
  for (const py::handle alpha : path) {
    const std::vector<double> alphas = to_alphas(alpha, moments.targets);
    solutions.append(from_solution(without_gil([&] {
      Team team(gather_nanoseconds(rows));
      return Ladder(moments, given, fit_intercept, team).solve(alphas);
    })));
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }
  if (moments.exact == was_exact) return py::make_tuple(solutions, py::none());
  return py::make_tuple(solutions, from_moments(std::move(moments)));
}

py::tuple held_out(py::handle x, py::handle y, py::handle weights, const Array<double>& shift,
                   const Array<double>& basis, const Array<double>& filters, const Array<double>& loadings,
                   const Array<double>& origin, std::optional<double> level, bool keep_errors) {
  const Rows rows = to_rows(x, y, weights);
  const Index n = rows.count(), k = rows.y.cols;
  require_shape(shift, {rows.width()}, "shift");
  require_shape(basis, {rows.x.cols + 1, -1}, "basis");
  const Index rank = basis.shape(1);
  require_shape(filters, {-1, rank}, "filters");
  require_shape(loadings, {rank, k}, "loadings");
  require_shape(origin, {k}, "origin");
  const Index fits = filters.shape(0);
  require(n > 0 && k > 0 && fits > 0 && rank > 0, "there must be rows, targets, fits and a basis");
  if (keep_errors) require_memory(8.0 * fits * n * k, "the held-out predictions");
  Array<double> errors({fits, keep_errors ? n : 0, k});
  double* const kept = keep_errors ? errors.mutable_data() : nullptr;
  const SharedFits shared{fits,          rank, shift.data(), basis.data(), filters.data(), loadings.data(),
                          origin.data(), level};
  const HeldOut out = without_gil([&] { return held_out_errors(rows, shared, kept); });
  return py::make_tuple(to_array(out.squares, {fits, k}), out.pivotal, errors);
}

}  // namespace

void register_choosing(py::module_& module) {
  module.def("solve_path", &solve_path);
  module.def("held_out", &held_out);

  module.def("moments_of", [](py::handle x, py::handle y, py::handle weights, bool exact) {
    const Rows rows = to_rows(x, y, weights);
    return from_moments(without_gil([&] {
      Team team(gather_nanoseconds(rows));
      return gather_moments(rows, team, exact);
    }));
  });

  module.def("regather", [](py::handle x, py::handle y, py::handle weights, const Array<double>& shift,
                            const Array<double>& scale, double weight_scale, bool exact) {
    const Rows rows = to_rows(x, y, weights);
    const Index p = rows.x.cols, m = rows.width();
    require_shape(shift, {m}, "shift");
    require_shape(scale, {m}, "scale");
    require_memory(40.0 * (p + 2) * m, "the Gram matrix");
    const ColumnScaling scaling{
        {shift.data(), shift.data() + m}, {scale.data(), scale.data() + m}, weight_scale};
    Moments moments{p, rows.y.cols, 0, scaling, std::vector<double>(p), exact, {}};
    without_gil([&] { regather(rows, moments); });
    return py::object(from_moments(std::move(moments))[0]);
  });

  module.def("inverse_root", [](const py::tuple& state, py::handle alpha, bool fit_intercept, double limit) {
    const Moments moments = to_filled_moments(state);
    const double penalty = to_alphas(alpha, 1)[0];
    const auto out = without_gil([&] { return inverse_root(moments, penalty, fit_intercept, limit); });
    return out ? py::object(to_array(out->root, {moments.features, out->rank})) : py::none();
  });

  module.def("best_subsets", [](const py::tuple& state, bool fit_intercept, Index most) {
    const Moments moments = to_filled_moments(state);
    require(moments.targets == 1 && most >= 0, "a subset search takes one target and a size of 0 or more");
    const Index p = moments.features;
    // Each thread has a p × p node for each depth, and some dozens more wait for their turn.
    const Index nodes = (std::min(most, p) + 1) * std::min(thread_limit(), 32) + 64;
    require_memory(8.0 * p * p * nodes, "the subset search");
    const Subsets out = without_gil([&] { return best_subsets(moments, fit_intercept, most); });
    const Index sizes = static_cast<Index>(out.rss.size());
    return py::make_tuple(to_array(out.members, {sizes, p}), to_array(out.rss, {sizes}));
  });
}

}  // namespace fastls::bindings
