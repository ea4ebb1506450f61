// A Cholesky factor that gains and loses columns, each at the cost of one solve.
#pragma once

#include "kernels/cholesky.hpp"
#include "kernels/vectors.hpp"

namespace fastls {

// RᵀR = A, for the columns in the order in which they came.
template <class T>
class ActiveFactor {
 public:
  Index size() const { return size_; }

  // b ← R⁻ᵀ b, and b ← R⁻¹ b. One after the other, they solve with A.
  void forward(T* b) const { solve_transposed(r_.data(), size_, stride_, b); }
  void backward(T* b) const { solve_upper(r_.data(), size_, stride_, b); }

  // For a new column a of A: `above` is R⁻ᵀa, and `pivot` its diagonal entry less the squares of that.
  void append(const T* above, T pivot) {
    using std::sqrt;
    if (size_ == stride_) grow();
    for (Index i = 0; i < size_; ++i) row(i)[size_] = above[i];
    row(size_)[size_] = sqrt(pivot);
    ++size_;
  }

  // Without the column, each later row has one entry below the diagonal, which a rotation takes out.
  void remove(Index column) {
    using std::sqrt;
    --size_;
    for (Index i = 0; i <= column; ++i) std::copy_n(row(i) + column + 1, size_ - column, row(i) + column);
    for (Index i = column; i < size_; ++i) {
      T* __restrict const upper = row(i);
      T* __restrict const lower = row(i + 1);
      const T length = sqrt(upper[i] * upper[i] + lower[i + 1] * lower[i + 1]);
      const T c = upper[i] / length, s = lower[i + 1] / length;
      upper[i] = length;
      for (Index j = i + 1; j < size_; ++j) {
        const T a = upper[j], b = lower[j + 1];
        upper[j] = c * a + s * b, lower[j] = c * b - s * a;
      }
    }
  }

  // Starts anew, from entry(i, j) of A for i ≤ j. No pivot comes out below its entry of `least`.
  template <class Entry>
  void refactor(Entry entry, const std::vector<double>& least, Team& team) {
    const Index size = size_;
    if constexpr (std::is_same_v<T, double>) {
      for (Index i = 0; i < round_up(size, kStrip); ++i) {
        std::fill_n(row(i), round_up(size, kStrip), 0.0);
        for (Index j = i; j < size; ++j) row(i)[j] = entry(i, j);
      }
      if (blocked_cholesky(r_.data(), size, stride_, least.data(), team).empty()) return;
    }
    std::vector<T> above(size);
    for (size_ = 0; size_ < size;) {
      team.poll();
      for (Index i = 0; i < size_; ++i) above[i] = entry(i, size_);
      forward(above.data());
      const T pivot = entry(size_, size_) - dot(above.data(), above.data(), size_);
      append(above.data(), static_cast<double>(pivot) > least[size_] ? pivot : T(least[size_]));
    }
  }

 private:
  T* row(Index i) { return &r_[i * stride_]; }

  void grow() {
    // An odd number of cache lines keeps the rows off the same cache sets.
    const Index stride = round_up(stride_ + stride_ / 2, 16) + 8;
    require_memory(static_cast<double>(sizeof(T) * stride * stride), "the factor of the kept features");
    Buffer<T> r(stride * stride, 0.0);
    for (Index i = 0; i < size_; ++i) std::copy_n(row(i) + i, size_ - i, &r[i * stride + i]);
    r_.swap(r), stride_ = stride;
  }

  Index size_ = 0, stride_ = 0;
  Buffer<T> r_;
};

}  // namespace fastls
