#include "linear/selection/moment_errors.hpp"

#include "kernels/predict.hpp"
#include "kernels/vectors.hpp"

namespace fastls {
namespace {

// A sum below this share of its terms has lost more than nine of float64's digits.
constexpr double kLeastShare = 4e-9;

// For one target, whose coefficients lie `stride` apart: cᵀ S c, where e = cᵀz and S holds the moments of z.
double exact_squares(const Moments& moments, const std::vector<DoubleDouble>& centres, const double* coef,
                     Index stride, Index y) {
  const ColumnScaling& scaling = moments.scaling;
  const Index p = moments.features;
  const auto origin = [&](Index j) { return (centres[j] - scaling.shift[j]) * scaling.scale[j]; };
  std::vector<DoubleDouble> c(p + 1);
  c[p] = -origin(y);
  for (Index j = 0; j < p; ++j) {
    c[j] = -coef[j * stride] * (scaling.scale[y] / scaling.scale[j]);
    c[p] -= c[j] * origin(j);
  }
  DoubleDouble total = moments.sum(y, y);
  for (Index i = 0; i <= p; ++i) {
    if (c[i].hi == 0) continue;
    const DoubleDouble* const row = &moments.sum(i, 0);
    total += c[i] * (c[i] * row[i] + (dot(row + i + 1, c.data() + i + 1, p - i) + row[y]) * 2.0);
  }
  return std::max(total.hi, 0.0) / scaling.scale[y] / scaling.scale[y] / scaling.weight_scale;
}

}  // namespace

std::optional<std::vector<double>> squares_on_moments(const Moments& moments,
                                                      const std::vector<DoubleDouble>& centres,
                                                      const double* coef, Index fits, bool last_resort) {
  const Index p = moments.features, k = moments.targets, m = moments.width(), count = fits * k;
  const std::vector<double> products = products_about(moments, centres);
  const double* const diagonal = &products[p * m];
  std::vector<double> columns(p * count), image(p * count), squares(count);
  for (Index j = 0; j < p; ++j) {
    for (Index a = 0; a < fits; ++a) std::copy_n(coef + (a * p + j) * k, k, &columns[j * count + a * k]);
  }
  multiply(view_matrix(products.data(), p, p, m), columns.data(), count, image.data());
  Team team(0);
  for (Index c = 0; c < count; ++c) {
    // Σ w e² = yᵀWy − 2 βᵀXᵀWy + βᵀXᵀWXβ.
    const Index y = moments.target(c % k);
    double total = diagonal[y], magnitude = diagonal[y];
    for (Index j = 0; j < p; ++j) {
      const double b = columns[j * count + c];
      total += b * (image[j * count + c] - 2 * products[j * m + y]);
      magnitude += b * b * diagonal[j];
    }
    if (!(total >= kLeastShare * magnitude)) {
      if (!last_resort) return std::nullopt;
      team.poll();
      total = exact_squares(moments, centres, coef + c / k * p * k + c % k, k, y);
    }
    squares[c] = total;
  }
  return squares;
}

}  // namespace fastls
