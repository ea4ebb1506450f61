#include <limits>

#include "linear/batched/many.hpp"

void fastls::predict_rows(const Table& x, const double* coef, const double* intercept, Index k,
                          const std::int64_t* fits, bool allow_missing, double* out) {
  // The rows of a task stay in the second-level cache.
  const Index p = x.cols, block = ceil_div(16384, p + k);
  Team team(2.0 * static_cast<double>(x.rows) * static_cast<double>(p * k));
  std::vector<std::vector<double>> copies(team.size());
  team.run(ceil_div(x.rows, block), [&](Index task, int worker) {
    const Index first = task * block, count = std::min(block, x.rows - first);
    std::vector<double>& copy = copies[worker];
    copy.resize(count * p);
    x.read(first, count, copy.data(), p);
    const auto refused = [=](double value) {
      return allow_missing ? std::isinf(value) : !std::isfinite(value);
    };
    if (std::any_of(copy.begin(), copy.end(), refused)) throw NotFinite();
    for (Index i = 0; i < count; ++i) {
      const Index fit = fits[first + i];
      double* const values = out + (first + i) * k;
      if (fit < 0) {
        std::fill_n(values, k, std::numeric_limits<double>::quiet_NaN());
        continue;
      }
      std::copy_n(intercept + fit * k, k, values);
      for (Index j = 0; j < p; ++j) {
        for (Index t = 0; t < k; ++t)
          values[t] = madd(copy[i * p + j], coef[(fit * p + j) * k + t], values[t]);
      }
    }
  });
}
