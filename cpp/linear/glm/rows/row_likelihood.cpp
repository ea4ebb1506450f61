#include "linear/glm/rows/row_likelihood.hpp"

#include "kernels/vectors.hpp"

namespace fastls::glm {
namespace {

// A weight within this factor of 1 can multiply any moments.
constexpr double kOrdinary = 1e20;

// Reads a column's rows, and zeros up to a whole strip.
void read_padded(const Column& column, Index first, Index count, double* out) {
  column.read(first, count, out);
  std::fill(out + count, out + round_up(count, kStrip), 0.0);
}

}  // namespace

RowLikelihood::RowLikelihood(const Rows& given, std::optional<Column> offsets, const Family& kind,
                             bool intercept, Vector shifts, bool by_row, Team& threads)
    : rows(given),
      offset(offsets),
      team(threads),
      predictor(by_row ? Predictor(given.count(), threads)
                       : Predictor(given.x, shifts, kind.classes, threads)),
      weighted_{given.x, {given.count(), 0, {}, std::nullopt}, std::nullopt} {
  family = kind, fit_intercept = intercept, shift = std::move(shifts);
  require_memory(8.0 * static_cast<double>(rows.count()) * static_cast<double>(family.classes + 2),
                 "the rows' curvatures");
  curvature.resize(rows.count() * family.classes);
  for (Index first = 0; first < rows.count(); first += kMostPanelRows) {
    double weights[kMostPanelRows];
    const Index size = std::min(kMostPanelRows, rows.count() - first);
    if (rows.weights) read_weights(first, size, weights);
    count += size - (rows.weights ? std::count(weights, weights + size, 0.0) : 0);
  }
}

void RowLikelihood::read_weights(Index first, Index size, double* out) const {
  if (rows.weights) return read_padded(*rows.weights, first, size, out);
  std::fill(std::fill_n(out, size, 1.0), out + round_up(size, kStrip), 0.0);
}

// The curvatures go to the block's scratch space, and its η gains the offsets.
Totals RowLikelihood::evaluate_block(const Predictor::Block& block, const double* mean, bool expected) const {
  alignas(kCacheLine) double y[kMostPanelRows], weights[kMostPanelRows], other[kMostPanelRows];
  const Index size = block.count;
  read_padded(rows.y.columns[0], block.first, size, y);
  read_weights(block.first, size, weights);
  if (offset) {
    offset->read(block.first, size, other);
    add_multiple(block.eta, 1.0, other, size);
  }
  if (family.classes > 1 &&
      !std::all_of(y, y + size, [&](double k) { return k >= 0 && k < static_cast<double>(family.classes); }))
    throw std::invalid_argument("a class is out of range");
  RowTerms terms{size, predictor.stride(), y, weights, block.eta, block.residual, block.scratch};
  if (!mean) return evaluate_rows(family, terms, expected);
  // Small counts repeat, and a logarithm costs more than the rest of the pass.
  constexpr int kRemembered = 16;
  double remembered[kRemembered];
  for (int k = 0; k < kRemembered; ++k) remembered[k] = family.link_of((k + *mean) / 2);
  for (Index i = 0; i < round_up(size, kStrip); ++i) {
    const int small = static_cast<int>(std::clamp<double>(y[i], 0, kRemembered - 1));
    other[i] = y[i] <= 0 || y[i] == small ? remembered[small] : family.link_of((y[i] + *mean) / 2);
  }
  terms.eta = other;
  const Totals totals = evaluate_rows(family, terms, true);
  for (Index i = 0; i < size; ++i) block.residual[i] += block.scratch[i] * (other[i] - block.eta[i]);
  return totals;
}

Totals RowLikelihood::sweep(Point& point, const double* mean) {
  const Index classes = family.classes, stride = predictor.stride();
  point.gradient.resize(point.coef.size());
  return predictor.sweep(point.coef.data(), point.gradient.data(), [&](const Predictor::Block& block) {
    const Totals totals = evaluate_block(block, mean, false);
    double* const out = &curvature[block.first * classes];
    if (classes == 1) std::copy_n(block.scratch, block.count, out);
    for (Index i = 0; classes > 1 && i < block.count; ++i)
      std::copy_n(block.scratch + i * stride, classes, out + i * classes);
    return totals;
  });
}

Moments RowLikelihood::hessian(Index k, Index l) {
  const Index n = rows.count(), classes = family.classes;
  if (classes > 1) {
    pair_weights_.assign(n, 1.0);
    if (rows.weights) rows.weights->read(0, n, pair_weights_.data());
    for (Index i = 0; i < n; ++i) pair_weights_[i] *= curvature[i * classes + k] * curvature[i * classes + l];
  }
  const Buffer<double>& weights = classes > 1 ? pair_weights_ : curvature;
  // A fit starts from equal curvatures, and sums without weights are the quicker.
  const bool equal = classes == 1 && weights[0] > 1 / kOrdinary && weights[0] < kOrdinary &&
                     std::equal(weights.begin() + 1, weights.end(), weights.begin());
  const Column column = view_matrix(weights.data(), n, 1, 1).columns[0];
  weighted_.weights = column;
  if (!plan_) plan_ = plan_hessian(weighted_);
  weighted_.weights = equal ? std::nullopt : std::optional(column);
  Moments moments = gather_moments(weighted_, *plan_, team);
  for (std::size_t e = 0; equal && e < moments.sums.size(); ++e)
    moments.sums[e] = moments.sums[e] * weights[0];
  weighted_.weights = column;
  return moments;
}

Vector RowLikelihood::fitted(const Vector& coef) {
  Vector eta(rows.count());
  predictor.sweep(coef.data(), nullptr, [&](const Predictor::Block& block) {
    std::copy_n(block.eta, block.count, &eta[block.first]);
    return Totals();
  });
  return eta;
}

void RowLikelihood::working_rows(const Vector& coef, double* response, double* information) {
  predictor.sweep(coef.data(), nullptr, [&](const Predictor::Block& block) {
    double* const out = std::copy_n(block.eta, block.count, response + block.first) - block.count;
    evaluate_block(block, nullptr, true);
    std::copy_n(block.scratch, block.count, information + block.first);
    for (Index i = 0; i < block.count; ++i)
      out[i] += block.scratch[i] > 0 ? block.residual[i] / block.scratch[i] : 0;
    return Totals();
  });
}

// With several classes a row's Hessian is v · (diag p − p pᵀ).
void RowLikelihood::multiply(const Vector& vector, Vector& out) {
  const Index classes = family.classes, stride = predictor.stride();
  out.resize(vector.size());
  predictor.sweep(vector.data(), out.data(), [&](const Predictor::Block& block) {
    const double* p = &curvature[block.first * classes];
    for (Index i = 0; classes == 1 && i < block.count; ++i) block.residual[i] = p[i] * block.eta[i];
    if (classes > 1) read_weights(block.first, block.count, block.scratch);
    for (Index i = 0; classes > 1 && i < block.count; ++i, p += classes) {
      const double *const eta = block.eta + i * stride, mean = dot(p, eta, classes);
      for (Index k = 0; k < classes; ++k)
        block.residual[i * stride + k] = block.scratch[i] * p[k] * (eta[k] - mean);
    }
    return Totals();
  });
}

Vector RowLikelihood::column_sums(bool squared) {
  const Index classes = family.classes, stride = predictor.stride();
  Vector sums(predictor.size());
  const auto visit = [&](const Predictor::Block& block) {
    const double* p = &curvature[block.first * classes];
    classes == 1 ? void(std::copy_n(p, block.count, block.residual))
                 : read_weights(block.first, block.count, block.scratch);
    for (Index i = 0; classes > 1 && i < block.count; ++i, p += classes) {
      for (Index k = 0; k < classes; ++k)
        block.residual[i * stride + k] = block.scratch[i] * p[k] * (1 - p[k]);
    }
    return Totals();
  };
  predictor.sweep(nullptr, sums.data(), visit, squared);
  return sums;
}

}  // namespace fastls::glm
