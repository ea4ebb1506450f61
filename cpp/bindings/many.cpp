// Many fits at once, and fits of rows that arrive in parts.
#include "linear/batched/many.hpp"

#include <cmath>

#include "bindings/linear.hpp"
#include "linear/solve/stream.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

// Fills in the job's Stack, runs `work`, and returns the arrays by their names.
template <class Work>
py::dict fit_stack(ManyFits job, Index fits, Work work) {
  const Index p = job.rows.x.cols, k = job.rows.y.cols;
  require(fits > 0 && job.rows.count() > 0 && p > 0 && k > 0, "X and y must not be empty");
  require(job.min_rows > 0, "min_rows must be at least 1");
  require_memory(8.0 * static_cast<double>(fits) * static_cast<double>((p + 3) * k + p + 4),
                 "keeping every fit");
  py::dict arrays;
  const auto make = [&](const char* name, auto*& data, py::array::ShapeContainer shape) {
    Array<std::decay_t<decltype(*data)>> array(std::move(shape));
    data = array.mutable_data();
    arrays[name] = array;
  };
  Stack& out = job.out;
  make("coef", out.coef, {fits, p, k});
  make("intercept", out.intercept, {fits, k});
  make("rss", out.rss, {fits, k});
  make("total_squares", out.total_squares, {fits, k});
  make("errors", out.errors, {fits, p});
  make("intercept_errors", out.intercept_errors, {fits});
  make("effective_dof", out.effective_dof, {fits});
  make("rank", out.rank, {fits});
  make("n_rows", out.rows, {fits});
  without_gil([&] { work(job); });
  return arrays;
}

}  // namespace

void register_many(py::module_& module) {
  module.def("fit_groups", [](py::handle x, py::handle y, py::handle weights, py::handle alpha,
                              bool fit_intercept, bool drop_missing, const Array<std::int32_t>& codes,
                              Index groups) {
    const ManyFits job{to_rows(x, y, weights), to_alphas(alpha, 1)[0], fit_intercept, drop_missing, 1, {}};
    require_shape(codes, {job.rows.count()}, "the groups' codes");
    const std::int32_t* const values = codes.data();
    return fit_stack(job, groups, [&](const ManyFits& ready) { fit_groups(ready, values, groups); });
  });

  module.def("fit_windows", [](py::handle x, py::handle y, py::handle weights, py::handle alpha,
                               bool fit_intercept, bool drop_missing, Index window, Index min_rows) {
    const ManyFits job{
        to_rows(x, y, weights), to_alphas(alpha, 1)[0], fit_intercept, drop_missing, min_rows, {}};
    require(window > 0, "window must be at least 1");
    return fit_stack(job, job.rows.count(), [&](const ManyFits& ready) { fit_windows(ready, window); });
  });

  module.def("gather_part", [](py::handle x, py::handle y, py::handle weights) {
    const Rows rows = to_rows(x, y, weights);
    return from_moments(without_gil([&] {
      Team team(gather_nanoseconds(rows));
      return gather_part(rows, team);
    }));
  });

  module.def("add_moments", [](const py::tuple& one, const py::tuple& other) {
    const Moments a = to_moments(one), b = to_moments(other);
    require(a.features == b.features && a.targets == b.targets, "the moments differ in their columns");
    return from_moments(without_gil([&] { return add_moments(a, b); }));
  });

  module.def("solve_moments", [](const py::tuple& state, py::handle alpha, bool fit_intercept) {
    Moments moments = to_moments(state);
    require(moments.rows > 0 && moments.features > 0 && moments.targets > 0, "the moments are empty");
    const std::vector<double> alphas = to_alphas(alpha, moments.targets);
    return from_solution(without_gil([&] {
      Team team(factor_nanoseconds(moments));
      return Ladder(moments, nullptr, fit_intercept, team).solve(alphas);
    }));
  });

  module.def("reopen_moments",
             [](const py::tuple& state, const Array<double>& coef, const Array<double>& rss, py::handle alpha,
                bool fit_intercept) -> py::object {
               Moments moments = to_moments(state);
               require(moments.rows > 0 && moments.targets > 0, "the moments are empty");
               require_shape(coef, {moments.features, moments.targets}, "coef");
               require_shape(rss, {moments.targets}, "rss");
               const std::vector<double> alphas = to_alphas(alpha, moments.targets);
               const double *const slopes = coef.data(), *const squares = rss.data();
               const bool usable = without_gil([&] {
                 Team team(factor_nanoseconds(moments));
                 return reopen(moments, slopes, squares, alphas, fit_intercept, team);
               });
               return usable ? py::object(from_moments(std::move(moments))) : py::none();
             });
}

}  // namespace fastls::bindings
