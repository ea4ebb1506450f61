#include "linear/selection/path.hpp"

#include "linear/moments/gram.hpp"
#include "linear/solve/factored_system.hpp"

namespace fastls {

std::optional<Statistics> inverse_root(const Moments& moments, double alpha, bool fit_intercept,
                                       double limit) {
  Team team(factor_nanoseconds(moments));
  if (std::isinf(limit))
    return FactoredSystem<DoubleDouble>(moments, alpha, fit_intercept, team).statistics();
  const FactoredSystem<double> system(moments, alpha, fit_intercept, team);
  if (system.factor.rank < moments.features || !(system.factor.condition <= limit)) return std::nullopt;
  return system.statistics();
}

void regather(const Rows& rows, Moments& moments) {
  Team team(gather_nanoseconds(rows));
  moments.sums.assign((moments.features + 2) * moments.width(), 0.0);
  const auto shifts = moments.scaling.shift.begin();
  const bool scattered =
      rows.x.sparse && std::count(shifts, shifts + moments.features, 0.0) == moments.features;
  (!moments.exact ? add_gram : scattered ? add_sparse_gram : add_exact_gram)(rows, moments, team);
}

}  // namespace fastls
