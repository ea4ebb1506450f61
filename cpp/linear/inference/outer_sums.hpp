// Sums of outer products of scores: one by one, or over windows of time.
#pragma once

#include "kernels/panel.hpp"
#include "runtime/double_double.hpp"
#include "runtime/team.hpp"

namespace fastls {

// The scores in one panel.
inline constexpr Index kScoreRows = 96;
// With more coordinates, one row's products take long enough to hide a poll.
inline constexpr Index kPolledScores = 256;

// Σ v vᵀ over the vectors that it is given.
class OuterSum {
 public:
  explicit OuterSum(Index size) : panel_(size, kScoreRows), sums_(panel_.width() * panel_.width()) {}

  // Vector i is factors[i] times what starts at vectors + i · stride, whose storage extends to whole strips.
  void add(const double* vectors, Index stride, const double* factors, Index count) {
    for (Index done = 0, most = 0; done < count; done += most) {
      most = std::min(count - done, kScoreRows - count_);
      for (Index j = 0; j < panel_.width(); j += simd::Doubles::kLanes) {
        double* const out = panel_.at(count_, j);
        for (Index i = 0; i < most; ++i)
          (simd::Doubles::load(vectors + (done + i) * stride + j) * factors[done + i])
              .store(out + i * kStrip);
      }
      if ((count_ += most) == kScoreRows) flush();
    }
  }
  void add(const double* vector, double factor) { add(vector, 0, &factor, 1); }

  // Adds it to a symmetric matrix whose rows are `stride` apart, and starts again.
  void move_to(double* total, Index stride) {
    flush();
    for (Index i = 0; i < panel_.cols(); ++i) {
      for (Index j = i; j < panel_.cols(); ++j)
        total[j * stride + i] = total[i * stride + j] += sums_[i * panel_.width() + j];
    }
    std::fill(sums_.begin(), sums_.end(), 0.0);
  }

 private:
  void flush() {
    add_products(panel_, std::exchange(count_, 0), {0, panel_.strips()}, {0, panel_.strips()}, sums_.data(),
                 panel_.width());
  }

  Panel panel_;
  Buffer<double> sums_;
  Index count_ = 0;
};

// Two scores lie together in lags + 1 − |i − j| windows of lags + 1 times, so Newey and West's meat is that
// of the windows' sums.
class Windows {
 public:
  Windows(Index targets, Index size, Index lags, Team& team)
      : k_(targets),
        size_(size),
        width_(round_up(size, kStrip)),
        length_(lags + 1),
        team_(team),
        sums_(k_, OuterSum(size)) {
    require_memory(8.0 * static_cast<double>(length_) * static_cast<double>(k_ * size), "this many lags");
    ring_.resize(length_ * k_ * size), high_.resize(k_ * width_), low_.resize(k_ * width_);
  }

  // Moves on by one time, whose scores are score(target, coordinate).
  template <class Score>
  void advance(Score score) {
    for (Index t = 0; t < k_; ++t) {
      // The window's sum keeps what its rounding lost, so that a large score leaves no trace.
      for (Index j = 0, e = t * width_; j < size_; ++j, ++e) {
        const double entering = score(t, j),
                     leaving = std::exchange(ring_[(place_ * k_ + t) * size_ + j], entering);
        const DoubleDouble sum = DoubleDouble(high_[e], low_[e]) + two_sum(entering, -leaving);
        high_[e] = sum.hi, low_[e] = sum.lo;
      }
      sums_[t].add(&high_[t * width_], 1 / std::sqrt(static_cast<double>(length_)));
    }
    place_ = place_ + 1 == length_ ? 0 : place_ + 1;
    if (++times_ % 1024 == 0 || size_ * k_ > kPolledScores) team_.poll();
  }

  // Moves on over times with no score.
  void skip(Index times) {
    for (Index i = 0; i < std::min(times, length_ - 1); ++i) advance([](Index, Index) { return 0.0; });
  }

  std::vector<double> meat() {
    skip(length_);
    std::vector<double> meat(k_ * size_ * size_);
    for (Index t = 0; t < k_; ++t) sums_[t].move_to(&meat[t * size_ * size_], size_);
    return meat;
  }

 private:
  Index k_, size_, width_, length_, place_ = 0, times_ = 0;
  Team& team_;
  std::vector<OuterSum> sums_;
  std::vector<double> ring_, high_, low_;
};

}  // namespace fastls
