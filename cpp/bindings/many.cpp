// Many fits at once.
#include "linear/batched/many.hpp"

#include <cmath>

#include "bindings/linear.hpp"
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
  without_gil([&] {
    job.epsilon = job.rows.x.epsilons();
    work(job);
  });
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
}

}  // namespace fastls::bindings
