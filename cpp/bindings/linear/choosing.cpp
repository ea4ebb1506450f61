// Ridge paths, cross-validation and best subsets.
#include "bindings/linear/linear.hpp"
#include "linear/methods/graded.hpp"
#include "linear/selection/exact_errors.hpp"
#include "linear/selection/held_out.hpp"
#include "linear/selection/moment_errors.hpp"
#include "linear/selection/path.hpp"
#include "linear/selection/subsets.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

std::optional<Use> to_use(const std::string& name) {
  if (name == "anything") return std::nullopt;
  require(name == "path" || name == "predictions" || name == "leverages", "there is no such use of a root");
  return name == "path" ? Use::path : name == "predictions" ? Use::predictions : Use::leverages;
}

py::tuple path_solutions(py::handle x, py::handle y, py::handle weights, const Moments& moments,
                         const py::list& path, bool fit_intercept) {
  require_filled(moments);
  require(moments.targets > 0, "the moments hold no target");
  const Rows rows = to_rows(x, y, weights);
  require_columns(rows, moments);
  std::vector<std::vector<double>> alphas;
  for (const py::handle alpha : path) alphas.push_back(to_alphas(alpha, moments.targets));
  Path out = without_gil([&] { return solve_path(moments, rows, alphas, fit_intercept); });
  py::list solutions;
  for (const Solution& solution : out.solutions) solutions.append(from_solution(solution));
  return py::make_tuple(solutions, std::move(out.exact));
}

py::tuple judge_path(const Moments& moments, bool fit_intercept, const Array<double>& coef,
                     const Array<double>& rss) {
  require_filled(moments);
  const Index p = moments.features, k = moments.targets;
  require(k > 0, "the moments have no targets");
  require_shape(coef, {-1, p, k}, "coef");
  const Index fits = coef.shape(0);
  require_shape(rss, {fits, k}, "rss");
  Array<double> intercept({fits, k});
  Array<bool> accurate(fits);
  without_gil([&, levels = intercept.mutable_data(), verdicts = accurate.mutable_data()] {
    const PathJudge judge(moments, fit_intercept);
    for (Index a = 0; a < fits; ++a)
      verdicts[a] = judge.accept(coef.data() + a * p * k, rss.data() + a * k, levels + a * k);
  });
  return py::make_tuple(intercept, accurate);
}

// A view of one of the tables of a DualRows, which keeps that alive.
template <Reflected DualRows::* Part>
Array<double> reflected_values(const py::object& owner) {
  const DualRows& dual = owner.cast<const DualRows&>();
  return Array<double>({dual.count(), (dual.*Part).cols}, (dual.*Part).values.get(), owner);
}

// Something of each row of positive weight, in the order of DualRows::unreflect.
template <class T>
Array<T> anchor_first(const RowWeights& weights, T of_anchor, std::vector<T> of_kept) {
  if (weights.anchor >= 0) of_kept.insert(of_kept.begin(), of_anchor);
  return to_array(of_kept);
}

void register_dual(py::module_& module) {
  py::class_<DualRows>(module, "DualRows", py::module_local())
      .def_property_readonly("z", &reflected_values<&DualRows::z>)
      .def_property_readonly("t", &reflected_values<&DualRows::t>)
      .def_property_readonly(
          "rows", [](const DualRows& d) { return anchor_first(d.weights, d.weights.anchor, d.weights.kept); })
      .def_property_readonly(
          "roots",
          [](const DualRows& d) { return anchor_first(d.weights, d.weights.anchor_root, d.weights.roots); })
      .def("centres",
           [](const DualRows& dual) {
             std::vector<DoubleDouble> means = dual.z.means;
             means.push_back(0.0);
             means.insert(means.end(), dual.t.means.begin(), dual.t.means.end());
             return from_halves(means);
           })
      .def("unreflect", [](const DualRows& dual, const Array<double>& basis) {
        require_shape(basis, {dual.count(), -1}, "basis");
        const Index cols = basis.shape(1);
        return to_array(dual.unreflect(basis.data(), cols),
                        {dual.count() + (dual.weights.anchor >= 0), cols});
      });

  module.def("dual_rows", [](py::handle x, py::handle y, py::handle weights, bool fit_intercept) {
    const Rows rows = to_rows(x, y, weights);
    require(rows.count() > 0 && rows.x.cols > 0, "X must not be empty");
    return without_gil([&] { return penalised_dual(rows, fit_intercept); });
  });

  module.def("exact_dual_gram", [](const DualRows& dual) {
    return without_gil([&] {
      Team team(gather_nanoseconds(dual.transposed()));
      return dual.gram(team, true);
    });
  });
}

py::tuple held_out(py::handle x, py::handle y, py::handle weights, const Array<double>& shift,
                   const Array<double>& basis, const Array<double>& filters, const Array<double>& loadings,
                   const Array<double>& origin, std::optional<std::pair<double, Array<double>>> left_out,
                   bool keep_errors) {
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
  if (left_out) require_shape(left_out->second, {fits}, "the least slacks");
  if (keep_errors) require_memory(8.0 * fits * n * k, "the held-out predictions");
  Array<double> errors({fits, keep_errors ? n : 0, k});
  double* const kept = keep_errors ? errors.mutable_data() : nullptr;
  const SharedFits shared{fits,
                          rank,
                          shift.data(),
                          basis.data(),
                          filters.data(),
                          loadings.data(),
                          origin.data(),
                          left_out ? std::optional(left_out->first) : std::nullopt,
                          left_out ? left_out->second.data() : nullptr};
  const HeldOut out = without_gil([&] { return held_out_errors(rows, shared, kept); });
  return py::make_tuple(to_array(out.squares, {fits, k}), out.pivotal, errors);
}

}  // namespace

void register_choosing(py::module_& module) {
  register_dual(module);
  module.def("solve_path", &path_solutions);
  module.def("judge_path", &judge_path);
  module.def("held_out", &held_out);

  module.def("exact_errors", [](py::handle x, py::handle y, py::handle weights, const Moments& moments,
                                const Array<double>& alphas, bool fit_intercept, bool left_out) {
    require_filled(moments);
    const Rows rows = to_rows(x, y, weights);
    require_columns(rows, moments);
    const std::vector<double> penalties = to_alphas(alphas, alphas.size());
    require_memory(8.0 * alphas.size() * rows.count() * rows.y.cols, "the held-out errors");
    Array<double> errors({alphas.size(), rows.count(), rows.y.cols});
    without_gil([&, out = errors.mutable_data()] {
      exact_errors(moments, fit_intercept, penalties, rows, left_out, out);
    });
    return errors;
  });

  module.def("pivotal_errors", [](py::handle x, py::handle y, py::handle weights, const Moments& moments,
                                  const Array<double>& alphas, bool fit_intercept, const Array<double>& basis,
                                  const Array<double>& filters, const Array<double>& loadings,
                                  const Array<double>& least_slack) {
    require_filled(moments);
    const Rows rows = to_rows(x, y, weights);
    require_columns(rows, moments);
    require_shape(basis, {moments.features, -1}, "basis");
    const Index fits = alphas.size(), rank = basis.shape(1), k = moments.targets;
    const std::vector<double> penalties = to_alphas(alphas, fits);
    require(fits > 0, "there must be an alpha");
    require_shape(filters, {fits, rank}, "filters");
    require_shape(loadings, {rank, k}, "loadings");
    require_shape(least_slack, {fits}, "the least slacks");
    require_memory(8.0 * fits * rows.count() * k, "the held-out errors");
    Array<double> errors({fits, rows.count(), k});
    const SharedFits shared{fits,         rank,           nullptr,
                            basis.data(), filters.data(), loadings.data(),
                            nullptr,      std::nullopt,   least_slack.data()};
    without_gil([&, out = errors.mutable_data()] {
      pivotal_errors(moments, fit_intercept, penalties, rows, shared, out);
    });
    return errors;
  });

  module.def("squares_on_moments", [](const Moments& moments, const Array<double>& coef,
                                      const Array<double>& hi, const Array<double>& lo, bool last_resort) {
    require_filled(moments);
    require_shape(coef, {-1, moments.features, moments.targets}, "coef");
    require_shape(hi, {moments.width()}, "the centre");
    require_shape(lo, {moments.width()}, "the centre");
    require(coef.size() > 0, "there must be a fit and a target");
    std::vector<DoubleDouble> centres;
    for (Index j = 0; j < moments.width(); ++j) centres.emplace_back(hi.data()[j], lo.data()[j]);
    const Index fits = coef.shape(0);
    const auto out =
        without_gil([&] { return squares_on_moments(moments, centres, coef.data(), fits, last_resort); });
    return out ? py::object(to_array(*out, {fits, moments.targets})) : py::none();
  });

  module.def("inverse_root", [](const Moments& moments, py::handle alpha, bool fit_intercept,
                                const std::string& purpose) {
    require_filled(moments);
    const double penalty = to_alphas(alpha, 1)[0];
    const std::optional<Use> use = to_use(purpose);
    const auto out = without_gil([&] { return inverse_root(moments, penalty, fit_intercept, use); });
    return out ? py::object(to_array(out->values, {moments.features, out->rank})) : py::none();
  });

  module.def("loadings", [](const Moments& moments, bool fit_intercept, const Array<double>& basis) {
    require_filled(moments);
    require_shape(basis, {moments.features, -1}, "basis");
    const Index rank = basis.shape(1);
    return to_array(without_gil([&] { return loadings(moments, fit_intercept, basis.data(), rank); }),
                    {rank, moments.targets});
  });

  module.def("best_subsets", [](const Moments& moments, bool fit_intercept, Index most) {
    require_filled(moments);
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
