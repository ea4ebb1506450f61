// Steps by conjugate gradients, preconditioned by the diagonal of the Hessian of the centred features.
#include "kernels/sparse/gram_product.hpp"
#include "kernels/vectors.hpp"
#include "linear/glm/steps/curvature.hpp"

namespace fastls::glm {
namespace {

// A step that stops short still goes downhill, and the next one goes on from there.
constexpr int kMostIterations = 1000, kStepsForDiagonal = 6;
// Below this share of its squares about the shift, a feature's centred squares are rounding.
constexpr double kLeastSpread = 1e-12;

class Conjugate final : public Curvature {
 public:
  explicit Conjugate(RowLikelihood& likelihood)
      : likelihood_(likelihood),
        classes_(likelihood.family.classes),
        slopes_(likelihood.features() * classes_),
        size_(slopes_ + classes_) {
    if (classes_ == 1 && likelihood.rows.x.sparse && slopes_ < INT32_MAX) pack(*likelihood.rows.x.sparse);
  }

  void refresh() override {
    for (std::size_t i = 0; i < weights_.size(); ++i)
      weights_[packed_.positions[i]] = likelihood_.curvature[i];
    // A preconditioner need not be up to date, and this one takes two passes.
    if (const int count = refreshes_++; count != 2 && count % kStepsForDiagonal != 0) return;
    squares_ = likelihood_.column_sums(true);
    means_ = likelihood_.fit_intercept ? likelihood_.column_sums(false) : Vector(size_);
    for (Index a = 0; a < slopes_; a += classes_) {
      for (Index k = 0; k < classes_; ++k) {
        const double total = means_[a + k], raw = squares_[a + k];
        if (!std::isfinite(raw)) throw NotFinite();
        means_[a + k] = total / squares_[slopes_ + k];
        squares_[a + k] = std::max(raw - total * means_[a + k], kLeastSpread * raw);
      }
    }
  }

  void solve(const Vector& side, const Vector&, Penalty penalty, Accuracy accuracy, Vector& step) override {
    inverse_.resize(size_);
    for (Index a = 0; a < size_; ++a) {
      const double diagonal = squares_[a] + (a < slopes_ ? penalty.l2 : 0);
      inverse_[a] = diagonal > 0 && (a < slopes_ || likelihood_.fit_intercept) ? 1 / diagonal : 0;
    }
    step.assign(size_, 0.0), direction_.assign(size_, 0.0), scaled_.resize(size_);
    residual_ = side;
    double first = 0, previous = 0;
    for (int iteration = 0; iteration < kMostIterations; ++iteration, ++passes) {
      const double squares = precondition(), size = dot(residual_.data(), scaled_.data(), size_);
      if (iteration == 0) first = size;
      // No eigenvalue is below l2, so the rest of the decrement is at most squares / l2.
      const bool enough = iteration > 0 && size + squares / penalty.l2 <= 0.1 * accuracy.final;
      if (enough || !(size > square(accuracy.share) * first)) return;
      const double carry = iteration > 0 ? size / previous : 0;
      previous = size;
      for (Index a = 0; a < size_; ++a) direction_[a] = scaled_[a] + carry * direction_[a];
      multiply();
      add_multiple(image_.data(), penalty.l2, direction_.data(), slopes_);
      const double length = size / dot(direction_.data(), image_.data(), size_);
      if (!(length > 0 && std::isfinite(length))) return;
      add_multiple(step.data(), length, direction_.data(), size_);
      add_multiple(residual_.data(), -length, image_.data(), size_);
    }
  }

 private:
  void pack(const SparseRows& x) {
    const Index n = likelihood_.rows.count();
    require_memory(12.0 * static_cast<double>(x.starts[n]) + 32.0 * static_cast<double>(n), "a copy of X");
    std::vector<Index> lengths(n);
    for (Index i = 0; i < n; ++i) lengths[i] = x.starts[i + 1] - x.starts[i];
    packed_ = GramProduct(lengths, slopes_);
    likelihood_.team.run(packed_.parts(), [&](Index part, int) {
      for (Index i = packed_.bounds[part]; i < packed_.bounds[part + 1]; ++i) {
        const Index from = x.starts[i], to = packed_.matrix.starts[packed_.positions[i]];
        x.values.read(from, lengths[i], packed_.matrix.values.data() + to);
        for (Index e = 0; e < lengths[i]; ++e)
          packed_.matrix.columns[to + e] = static_cast<std::int32_t>(x.columns[from + e]);
      }
    });
    weights_.resize(n), image_.resize(size_);
  }

  // image = H · direction.
  void multiply() {
    if (weights_.empty()) return likelihood_.multiply(direction_, image_);
    image_[slopes_] = packed_
                          .multiply(direction_.data(), -direction_[slopes_], nullptr, weights_.data(),
                                    image_.data(), scratch_, likelihood_.team)
                          .sum;
  }

  // From the residual to `scaled_`. Returns the squares of the centred residual's slopes.
  double precondition() {
    const double* const totals = &residual_[slopes_];
    double* __restrict const out = scaled_.data();
    if (classes_ == 1) {
      for (Index a = 0; a < slopes_; ++a) out[a] = residual_[a] - means_[a] * *totals;
    } else {
      for (Index a = 0; a < slopes_; a += classes_) {
        for (Index k = 0; k < classes_; ++k) out[a + k] = residual_[a + k] - means_[a + k] * totals[k];
      }
    }
    const double squares = dot(out, out, slopes_);
    std::copy_n(totals, classes_, out + slopes_);
    for (Index a = 0; a < size_; ++a) out[a] *= inverse_[a];
    if (classes_ == 1) {
      out[slopes_] -= dot(means_.data(), out, slopes_);
      return squares;
    }
    for (Index a = 0; a < size_; a += classes_) {
      for (Index k = 0; a < slopes_ && k < classes_; ++k) out[slopes_ + k] -= means_[a + k] * out[a + k];
      // Adding the same to every class changes no probability, so the optimum sums to zero over them.
      const double mean = std::accumulate(out + a, out + a + classes_, 0.0) / static_cast<double>(classes_);
      for (Index k = 0; k < classes_; ++k) out[a + k] -= mean;
    }
    return squares;
  }

  RowLikelihood& likelihood_;
  const Index classes_, slopes_, size_;
  Vector means_, squares_, inverse_, residual_, scaled_, direction_, image_;
  // For one class, a copy of a sparse X that multiplies faster, and the curvatures in the order of its rows.
  GramProduct packed_;
  Buffer<double> weights_, scratch_;
  int refreshes_ = 0;
};

}  // namespace

std::unique_ptr<Curvature> conjugate_curvature(RowLikelihood& likelihood) {
  return std::make_unique<Conjugate>(likelihood);
}

}  // namespace fastls::glm
