// Steps with l1 for many features. Only coefficients that are not zero, or whose gradient exceeds l1, may
// move. Sweeps of coordinate descent find their signs, and conjugate gradients with those signs fixed take
// the directions in which sweeps crawl.
#include "kernels/vectors.hpp"
#include "linear/glm/steps/curvature.hpp"
#include "linear/penalised/columns.hpp"

namespace fastls::glm {
namespace {

// A step that stops short still goes downhill, and the next one goes on from there.
constexpr int kMostSweeps = 3000;
// Sweeps go on while each leaves less than this share of the last one's gain, and for so many in any case.
constexpr double kBrisk = 0.4;
constexpr int kLeastSweeps = 3;
// A zero whose gradient is below this share of l1 sits out the rest of the step.
constexpr double kIdle = 0.8;
// A run of conjugate gradients doubles if its whole step was taken, and halves otherwise.
constexpr int kShortestRun = 8, kLongestRun = 512, kMostHalvings = 6;

class Coordinates final : public Curvature {
 public:
  explicit Coordinates(RowLikelihood& likelihood)
      : likelihood_(likelihood),
        n_(likelihood.rows.count()),
        p_(likelihood.features()),
        classes_(likelihood.family.classes),
        columns_({likelihood.rows.x, {n_, 0, {}, std::nullopt}, likelihood.rows.weights},
                 likelihood.fit_intercept),
        ones_(n_, 1.0),
        weights_(n_, 1.0),
        means_(p_ + 1) {
    if (likelihood.rows.weights) likelihood.rows.weights->read(0, n_, weights_.data());
    const double total = std::accumulate(weights_.begin(), weights_.end(), 0.0);
    for (Index j = 0; j < p_ && likelihood.fit_intercept; ++j) {
      if (!columns_[j].rows) means_[j] = dot(columns_[j].values, weights_.data(), n_) / total;
    }
  }

  void refresh() override {
    shares_.resize(n_ * classes_);
    for (Index i = 0; i < n_; ++i) {
      for (Index k = 0; k < classes_; ++k) shares_[k * n_ + i] = likelihood_.curvature[i * classes_ + k];
    }
  }

  void solve(const Vector& side, const Vector& coef, Penalty penalty, Accuracy accuracy,
             Vector& step) override {
    choose(side, coef, penalty);
    image_.assign(n_ * (classes_ + (classes_ > 1)), 0.0);
    const double first = sweep(), wanted = std::max(square(accuracy.share) * first, 1e-3 * accuracy.final);
    double gain = first, share = 0;
    for (int sweeps = 1, since = 1; gain > wanted && sweeps < kMostSweeps; ++sweeps, ++since) {
      if (since >= kLeastSweeps && share > kBrisk) sweeps += follow_signs(wanted / 4), since = 0;
      const double last = std::exchange(gain, sweep());
      share = gain / last;
    }
    step.assign(coef.size(), 0.0);
    for (const Coordinate& c : working_) {
      const double old = coef[c.feature * classes_ + c.k];
      const double change = c.l1 > 0 && c.start + c.step == 0 ? -old : c.step * unit(c.feature);
      step[c.feature * classes_ + c.k] += change;
      step[p_ * classes_ + c.k] -= centre(c.feature) * change;
    }
  }

 private:
  // One coefficient, in the units of the stored column less its mean.
  struct Coordinate {
    Columns::Slice column;
    Index feature, k;
    double mean, start, side, l1, l2, diagonal, step;
    bool idle = false;
  };

  double unit(Index j) const { return j < p_ ? columns_.unit[j] : 1; }
  double centre(Index j) const {
    return j < p_ ? columns_.offset[j] - likelihood_.shift[j] + means_[j] / unit(j) : 0;
  }

  void choose(const Vector& side, const Vector& coef, Penalty penalty) {
    working_.clear();
    entries_ = 0;
    for (Index k = 0; k < classes_; ++k) {
      for (Index j = 0; j < p_ + likelihood_.fit_intercept; ++j) {
        const Index a = j * classes_ + k;
        const double pull = side[a] - centre(j) * side[p_ * classes_ + k], u = unit(j), penalised = j < p_;
        if (penalised && coef[a] == 0 && std::fabs(pull) <= penalty.l1) continue;
        const Columns::Slice column = penalised ? columns_[j] : Columns::Slice{nullptr, ones_.data(), n_};
        const double l2 = penalised * penalty.l2 * u * u, mean = means_[j], *const p = &shares_[k * n_];
        double diagonal = l2;
        column.for_each([&](Index i, double x) {
          diagonal += square(x - mean) * (classes_ == 1 ? p[i] : weights_[i] * p[i] * (1 - p[i]));
        });
        if (!(diagonal > 0)) continue;
        working_.push_back(
            {column, j, k, mean, coef[a] / u, pull * u, penalised * penalty.l1 * u, l2, diagonal, 0});
        entries_ += static_cast<double>(column.count);
      }
    }
    entries_ /= static_cast<double>((columns_.entries() + n_) * classes_);
  }

  // The image of a step is w · q, where q = X δ. With several classes it is q for each, and then Σ p_k q_k.
  void add(const Coordinate& c, double change, Vector& image) const {
    double* __restrict const own = &image[c.k * n_];
    const double* __restrict const p = &shares_[c.k * n_];
    const double mean = c.mean;
    if (classes_ == 1)
      return c.column.for_each([=](Index i, double x) { own[i] += change * (x - mean) * p[i]; });
    double* __restrict const average = &image[classes_ * n_];
    c.column.for_each(
        [=](Index i, double x) { own[i] += change * (x - mean), average[i] += change * (x - mean) * p[i]; });
  }

  // This coordinate of H δ.
  double product(const Coordinate& c, const Vector& image) const {
    const double *const own = &image[c.k * n_], *const x = c.column.values, mean = c.mean;
    const std::int32_t* const rows = c.column.rows;
    double sums[4] = {};
    const auto add_terms = [&](auto term) {
      Index e = 0;
      for (; e + 4 <= c.column.count; e += 4) {
        for (int chain = 0; chain < 4; ++chain) sums[chain] += term(e + chain);
      }
      for (; e < c.column.count; ++e) sums[0] += term(e);
    };
    if (classes_ > 1) {
      const double *const p = &shares_[c.k * n_], *const average = &image[classes_ * n_];
      add_terms([&](Index e) {
        const Index i = rows ? rows[e] : e;
        return (x[e] - mean) * weights_[i] * p[i] * (own[i] - average[i]);
      });
    } else if (rows) {
      add_terms([&](Index e) { return x[e] * own[rows[e]]; });
    } else {
      add_terms([&](Index e) { return (x[e] - mean) * own[e]; });
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  double gradient(const Coordinate& c) const { return c.side - c.l2 * c.step - product(c, image_); }

  // Returns Σ diagonal · change².
  double sweep() {
    likelihood_.team.poll();
    passes += entries_;
    double gain = 0;
    for (Coordinate& c : working_) {
      const double value = c.start + c.step, g = gradient(c), pull = g + c.diagonal * value;
      const bool vanishes = std::fabs(pull) <= c.l1;
      c.idle = c.start == 0 && std::fabs(pull) < kIdle * c.l1;
      const double change = vanishes ? -value : (g - std::copysign(c.l1, pull)) / c.diagonal;
      if (change == 0) continue;
      c.step = vanishes ? -c.start : c.step + change;
      add(c, change, image_);
      gain += c.diagonal * change * change;
    }
    working_.erase(
        std::remove_if(working_.begin(), working_.end(), [](const Coordinate& c) { return c.idle; }),
        working_.end());
    return gain;
  }

  // out = (H + l2·I) · vector on the support, whose image is left in `other_`.
  void multiply(const std::vector<Coordinate*>& support, const Vector& vector, Vector& out) {
    likelihood_.team.poll();
    passes += entries_;
    other_.assign(image_.size(), 0.0);
    for (std::size_t s = 0; s < support.size(); ++s) add(*support[s], vector[s], other_);
    for (std::size_t s = 0; s < support.size(); ++s)
      out[s] = product(*support[s], other_) + support[s]->l2 * vector[s];
  }

  // Returns the number of iterations.
  int follow_signs(double wanted) {
    std::vector<Coordinate*> support;
    Vector downhill;
    for (Coordinate& c : working_) {
      if (c.l1 > 0 && c.start + c.step == 0) continue;
      support.push_back(&c);
      downhill.push_back(gradient(c) - std::copysign(c.l1, c.start + c.step));
    }
    const auto size = static_cast<Index>(support.size());
    Vector residual = downhill, found(size), direction(size), image(size);
    int iteration = 0;
    for (double previous = 0; iteration < run_; ++iteration) {
      double left = 0;
      for (Index s = 0; s < size; ++s) left += square(residual[s]) / support[s]->diagonal;
      if (left <= wanted) break;
      const double carry = iteration > 0 ? left / previous : 0;
      previous = left;
      for (Index s = 0; s < size; ++s)
        direction[s] = residual[s] / support[s]->diagonal + carry * direction[s];
      multiply(support, direction, image);
      const double length = left / dot(direction.data(), image.data(), size);
      if (!(length > 0 && std::isfinite(length))) break;
      add_multiple(found.data(), length, direction.data(), size);
      add_multiple(residual.data(), -length, image.data(), size);
    }
    // A coefficient that would change its sign stops at zero, so the step may have to be shortened.
    int halvings = 0;
    for (double length = 1; halvings < kMostHalvings; ++halvings, length /= 2) {
      for (Index s = 0; s < size; ++s) {
        const double value = support[s]->start + support[s]->step, change = length * found[s];
        direction[s] = support[s]->l1 > 0 && (value + change) * value <= 0 ? -value : change;
      }
      multiply(support, direction, image);
      if (!(2 * dot(downhill.data(), direction.data(), size) > dot(direction.data(), image.data(), size)))
        continue;
      for (Index s = 0; s < size; ++s) {
        Coordinate& c = *support[s];
        c.step = direction[s] == -(c.start + c.step) ? -c.start : c.step + direction[s];
      }
      add_multiple(image_.data(), 1.0, other_.data(), static_cast<Index>(image_.size()));
      break;
    }
    if (halvings > 0 || iteration == run_)
      run_ = std::clamp(halvings == 0 ? 2 * run_ : run_ / 2, kShortestRun, kLongestRun);
    return iteration + halvings;
  }

  RowLikelihood& likelihood_;
  const Index n_, p_, classes_;
  const Columns columns_;
  // `shares_` has the rows' curvatures or probabilities, class by class. Only dense columns have means.
  Vector ones_, weights_, means_, shares_, image_, other_;
  std::vector<Coordinate> working_;
  double entries_ = 0;  // Those of the working set, as a share of all.
  int run_ = 2 * kShortestRun;
};

}  // namespace

std::unique_ptr<Curvature> coordinate_curvature(RowLikelihood& likelihood) {
  return std::make_unique<Coordinates>(likelihood);
}

}  // namespace fastls::glm
