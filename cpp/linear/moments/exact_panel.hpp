// Rows of z, shifted and weighted without rounding. Symbols as in moments.hpp.
#pragma once

#include "kernels/compensated.hpp"
#include "linear/moments/reader.hpp"

namespace fastls {

// Each weight is split as w = share · root², where the root is a power of two and the share is under 4. The
// right-hand panel holds root · z, and the left-hand one share · root · z. So both have the size of √w · z,
// to which the kernel's error is relative.
class ExactPanel {
 public:
  // The reader must leave its values exact, and outlive this.
  ExactPanel(const PanelReader& reader, Index capacity);

  // First the weights, and then the strips, which threads may divide among them.
  void start(Index first, Index count);
  void read(Strips strips);

  Index count() const { return count_; }
  const SplitPanel& left() const { return weighted() ? left_ : right_; }
  const SplitPanel& right() const { return right_; }
  // Whether any weight is neither 0 nor 1.
  bool weighted() const { return weighted_; }
  const double* weights() const { return weights_.data(); }
  const double* roots() const { return roots_.data(); }

  // If these strips hold whole numbers and are not weighted, a bound on every sum of their products; else
  // infinity.
  double whole_bound(Strips strips) const;

 private:
  template <bool Masked>
  void shift(Index strip);
  void restore_integers(Index strip);
  void weigh(Index strip);

  const PanelReader& reader_;
  Index first_ = 0, count_ = 0;
  bool weighted_ = false, masked_ = false;
  double least_root_ = 1;  // Among the rows that count.
  std::vector<double> weights_, roots_, shares_;
  SplitPanel right_, left_;
  std::vector<char> whole_;  // For each strip.
};

}  // namespace fastls
