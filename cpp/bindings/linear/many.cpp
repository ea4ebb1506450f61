// Many fits at once.
#include "linear/batched/many.hpp"

#include <cmath>

#include "bindings/linear/linear.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

// See ManyJob in core.pyi.
ManyFits to_job(const py::tuple& parts) {
  require(parts.size() == 7, "a job has seven parts");
  const auto missing = parts[5].cast<std::string>();
  require(missing == "raise" || missing == "drop" || missing == "drop_each", "missing is not known");
  ManyFits job{to_rows(parts[0], parts[1], parts[2]), to_alphas(parts[3], 1)[0], parts[4].cast<bool>(),
               missing == "raise"  ? Missing::raise
               : missing == "drop" ? Missing::drop
                                   : Missing::drop_each,
               parts[6].cast<Index>()};
  require(job.rows.count() > 0 && job.rows.x.cols > 0 && job.rows.y.cols > 0, "X and y must not be empty");
  require(job.min_rows > 0, "min_rows must be at least 1");
  return job;
}

// Fills in the job's Stack, runs `work`, and returns the arrays by their names.
template <class Work>
py::dict fit_stack(ManyFits& job, Index fits, Work work) {
  const bool each = job.missing == Missing::drop_each;
  const Index p = job.rows.x.cols, sets = each ? job.rows.y.cols : 1, k = job.rows.y.cols / sets;
  require(fits > 0, "there must be a fit to make");
  require_memory(8.0 * static_cast<double>(fits) * static_cast<double>(sets * ((p + 3) * k + p + 5)),
                 "keeping every fit");
  py::dict arrays;
  const auto make = [&](const char* name, auto*& data, py::array::ShapeContainer shape) {
    Array<std::decay_t<decltype(*data)>> array(std::move(shape));
    data = array.mutable_data();
    arrays[name] = array;
  };
  Stack& out = job.out;
  make("coef", out.coef, {sets, fits, p, k});
  make("intercept", out.intercept, {sets, fits, k});
  make("rss", out.rss, {sets, fits, k});
  make("total_squares", out.total_squares, {sets, fits, k});
  make("errors", out.errors, {sets, fits, p});
  make("intercept_errors", out.intercept_errors, {sets, fits});
  make("effective_dof", out.effective_dof, {sets, fits});
  if (!job.fit_intercept) make("spans_constant", out.spans_constant, {sets, fits});
  make("rank", out.rank, {sets, fits});
  make("n_rows", out.rows, {sets, fits});
  std::vector<std::atomic<bool>> doubtful(p);
  job.doubtful = doubtful.data();
  without_gil([&] {
    job.epsilon = job.rows.x.epsilons();
    work();
  });
  bool* flags;
  make("doubtful", flags, {p});
  std::copy(doubtful.begin(), doubtful.end(), flags);
  return arrays;
}

template <class T>
const T* for_each_row(const std::optional<Array<T>>& values, Index rows, const char* name) {
  if (values) require_shape(*values, {rows}, name);
  return values ? values->data() : nullptr;
}

}  // namespace

void register_many(py::module_& module) {
  module.def("fit_groups", [](const py::tuple& parts, const Array<std::int32_t>& codes, Index groups) {
    ManyFits job = to_job(parts);
    require_shape(codes, {job.rows.count()}, "the groups' codes");
    return fit_stack(job, groups, [&, values = codes.data()] { fit_groups(job, values, groups); });
  });

  module.def("fit_windows",
             [](const py::tuple& parts, Index rows, const std::optional<Array<std::int64_t>>& times,
                std::uint64_t span, double halflife, bool halflife_is_span,
                const std::optional<Array<std::int32_t>>& codes, Index groups) {
               ManyFits job = to_job(parts);
               const Index n = job.rows.count();
               require(rows > 0, "window must be at least 1");
               require(halflife >= 0 && std::isfinite(halflife), "halflife must be finite and at least 0");
               require(times || !(span > 0 || halflife_is_span), "a span needs times");
               require(groups >= 0 && groups <= n, "there are more groups than rows");
               const WindowRule rule{rows,
                                     for_each_row(times, n, "times"),
                                     span,
                                     halflife,
                                     halflife_is_span,
                                     for_each_row(codes, n, "the groups' codes"),
                                     groups};
               return fit_stack(job, n, [&] { fit_windows(job, rule); });
             });

  module.def("predict_rows", [](py::handle x, const Array<double>& coef, const Array<double>& intercept,
                                const Array<std::int64_t>& fits, bool allow_missing) {
    const Table table = to_table(x);
    require_shape(coef, {-1, table.cols, -1}, "coef");
    const Index count = coef.shape(0), k = coef.shape(2);
    require(k > 0, "the fits have no target");
    require_shape(intercept, {count, k}, "intercept");
    require_shape(fits, {table.rows}, "the rows' fits");
    require_memory(8.0 * static_cast<double>(table.rows) * static_cast<double>(k), "the prediction");
    Array<double> out({table.rows, k});
    without_gil([&, which = fits.data(), values = out.mutable_data()] {
      require(std::all_of(which, which + table.rows, [=](std::int64_t fit) { return fit < count; }),
              "a row's fit is out of range");
      predict_rows(table, coef.data(), intercept.data(), k, which, allow_missing, values);
    });
    return out;
  });
}

}  // namespace fastls::bindings
