#include "linear/moments/exact_panel.hpp"

#include <cstring>
#include <limits>

namespace fastls {
namespace {

using simd::Doubles;
using DoubleDoubles = Twofold<Doubles>;
constexpr int kLanes = Doubles::kLanes;

// Adding this and taking it away rounds a value under 2⁵¹ to a whole number.
constexpr double kRounder = 0x1.8p52;

// The largest power of two that is not above a normal number.
double leading_bit(double value) {
  std::uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  bits &= std::uint64_t{0x7ff} << 52;
  std::memcpy(&value, &bits, sizeof bits);
  return value;
}

void store_norms(Doubles squares, double* out) {
  squares.store(out);
  for (int lane = 0; lane < kLanes; ++lane) out[lane] = std::sqrt(out[lane]);
}

}  // namespace

ExactPanel::ExactPanel(const PanelReader& reader, Index capacity)
    : reader_(reader),
      weights_(capacity, 1),
      roots_(capacity, 1),
      right_(reader.width(), capacity),
      left_(reader.has_weights() ? reader.width() : 0, capacity),
      whole_(right_.hi.strips()) {}

void ExactPanel::start(Index first, Index count) {
  first_ = first;
  count_ = count;
  if (!reader_.has_weights()) return;
  reader_.read_weights(first, count, weights_.data());
  weighted_ = masked_ = false;
  for (Index r = 0; r < count; ++r) {
    const double w = weights_[r];
    roots_[r] = leading_bit(std::sqrt(w));
    masked_ |= w != 1;
    weighted_ |= (w != 1) & (w != 0);
  }
}

template <bool Masked>
void ExactPanel::shift(Index strip) {
  const Index count = count_;
  const double* const offsets = reader_.offsets_left() + strip * kStrip;
  Doubles lost = 0.0;
  if (!Masked && std::count(offsets, offsets + kStrip, 0.0) == kStrip) {
    if (right_.has_lo[strip]) std::fill_n(right_.lo.at(0, strip * kStrip), right_.lo.strip_stride(), 0.0);
  } else {
    for (Index j = strip * kStrip; j < (strip + 1) * kStrip; j += kLanes) {
      const Doubles offset = Doubles::load(reader_.offsets_left() + j);
      double *hi = right_.hi.at(0, j), *lo = right_.lo.at(0, j);
      for (Index r = 0; r < count; ++r, hi += kStrip, lo += kStrip) {
        // A row of weight zero may hold anything finite, and times zero it keeps only a NaN.
        const DoubleDoubles z = Masked ? two_sum(Doubles::load(hi) * roots_[r], offset * roots_[r])
                                       : two_sum(Doubles::load(hi), offset);
        z.hi.store(hi);
        z.lo.store(lo);
        lost = lost | z.lo;
      }
    }
  }
  right_.has_lo[strip] = simd::nonzero_lanes(lost) != 0;
  const auto fraction = [](Doubles z) { return ((z + kRounder) - kRounder) - z; };
  for (Index j = strip * kStrip; j < (strip + 1) * kStrip; j += kLanes) {
    lost = lost | fraction(Doubles::load(right_.hi.at(0, j)));
    const Doubles squares = simd::nonzero_lanes(lost)
                                ? column_squares(right_.hi, j, count)
                                : sum_down(right_.hi, j, count, [&](Doubles z, Doubles sum) {
                                    return lost = lost | fraction(z), madd(z, z, sum);
                                  });
    store_norms(squares, &right_.norms[j]);
  }
  whole_[strip] = simd::nonzero_lanes(lost) == 0;
}

// Adds what the reader rounded from 64-bit integers.
void ExactPanel::restore_integers(Index strip) {
  double rests[kMostPanelRows];
  for (Index j = strip * kStrip; j < (strip + 1) * kStrip; ++j) {
    if (!reader_.read_rests(j, first_, count_, rests)) continue;
    for (Index r = 0; r < count_; ++r) *right_.lo.at(r, j) += rests[r] * roots_[r];
    right_.has_lo[strip] = true;
    whole_[strip] = false;
  }
}

void ExactPanel::weigh(Index strip) {
  left_.has_lo[strip] = true;
  for (Index j = strip * kStrip; j < (strip + 1) * kStrip; j += kLanes) {
    Doubles squares = 0.0;
    for (Index r = 0; r < count_; ++r) {
      const Doubles share = weights_[r] > 0 ? weights_[r] / roots_[r] / roots_[r] : 0;
      const DoubleDoubles product = loose_product(right_.load(r, j), share);
      product.hi.store(left_.hi.at(r, j));
      product.lo.store(left_.lo.at(r, j));
      squares = madd(product.hi, product.hi, squares);
    }
    store_norms(squares, &left_.norms[j]);
  }
}

void ExactPanel::read(Strips strips) {
  reader_.read(first_, count_, right_.hi, 0, strips);
  for (Index strip = strips.first; strip < strips.end; ++strip) {
    masked_ ? shift<true>(strip) : shift<false>(strip);
    if (reader_.rounds()) restore_integers(strip);
    if (weighted_) weigh(strip);
  }
}

double ExactPanel::whole_bound() const {
  const bool whole = !weighted_ && std::all_of(whole_.begin(), whole_.end(), [](char is) { return is; });
  const double norm = *std::max_element(right_.norms.begin(), right_.norms.end());
  return whole ? norm * norm : std::numeric_limits<double>::infinity();
}

}  // namespace fastls
