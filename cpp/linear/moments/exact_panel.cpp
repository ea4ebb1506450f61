#include "linear/moments/exact_panel.hpp"

#include <limits>

namespace fastls {
namespace {

using simd::Doubles;
using DoubleDoubles = Twofold<Doubles>;
constexpr int kLanes = Doubles::kLanes;

// Adding this and taking it away rounds a value under 2⁵¹ to a whole number.
constexpr double kRounder = 0x1.8p52;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLeastNormal = std::numeric_limits<double>::min();

void store_norms(Doubles squares, double* out) {
  squares.store(out);
  for (int lane = 0; lane < kLanes; ++lane) out[lane] = std::sqrt(out[lane]);
}

}  // namespace

ExactPanel::ExactPanel(const PanelReader& reader, Index capacity)
    : reader_(reader),
      weights_(capacity, 1),
      roots_(capacity, 1),
      shares_(reader.has_weights() ? capacity : 0),
      right_(reader.width(), capacity),
      left_(reader.has_weights() ? reader.width() : 0, capacity),
      whole_(right_.hi.strips()) {}

void ExactPanel::start(Index first, Index count) {
  first_ = first;
  count_ = count;
  if (!reader_.has_weights()) return;
  reader_.read_weights(first, count, weights_.data());
  std::fill(&weights_[count - 1] + 1, weights_.data() + round_up(count, kLanes), 1.0);
  Doubles unlike_one = 0.0, unlike_either = 0.0, least = kInfinity;
  for (Index r = 0; r < count; r += kLanes) {
    const Doubles w = Doubles::load(&weights_[r]), counted = less(0.0, w);
    // The bits of infinity are those of the exponent, so this is the leading power of two.
    // Some instruction sets take the root of a subnormal number for zero.
    const Doubles root = square_root(max(w, Doubles(kLeastNormal))) & Doubles(kInfinity) & counted;
    root.store(&roots_[r]);
    (counted & (w / (root * root))).store(&shares_[r]);
    least = min(least, select(counted, root, kInfinity));
    unlike_one = max(unlike_one, abs(w - 1.0));
    unlike_either = max(unlike_either, min(w, abs(w - 1.0)));
  }
  masked_ = largest(unlike_one) > 0;
  weighted_ = largest(unlike_either) > 0;
  least_root_ = -largest(-least);
}

template <bool Masked>
void ExactPanel::shift(Index strip) {
  const Index count = count_;
  const double* const offsets = reader_.offsets_left() + strip * kStrip;
  const double* const roots = roots_.data();
  Doubles lost = 0.0;
  if (std::count(offsets, offsets + kStrip, 0.0) == kStrip) {
    if (right_.has_lo[strip]) std::fill_n(right_.lo.at(0, strip * kStrip), right_.lo.strip_stride(), 0.0);
    for (Index j = strip * kStrip; Masked && j < (strip + 1) * kStrip; j += kLanes) {
      double* hi = right_.hi.at(0, j);
      for (Index r = 0; r < count; ++r, hi += kStrip) (Doubles::load(hi) * roots[r]).store(hi);
    }
  } else {
    for (Index j = strip * kStrip; j < (strip + 1) * kStrip; j += kLanes) {
      const Doubles offset = Doubles::load(reader_.offsets_left() + j);
      double *hi = right_.hi.at(0, j), *lo = right_.lo.at(0, j);
      for (Index r = 0; r < count; ++r, hi += kStrip, lo += kStrip) {
        // A row of weight zero may hold anything finite, and times zero it keeps only a NaN.
        const DoubleDoubles z = Masked ? two_sum(Doubles::load(hi) * roots[r], offset * roots[r])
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
    const Doubles squares = weighted_ || simd::nonzero_lanes(lost)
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
    if (!reader_.read_rests(j, right_.norms[j] / least_root_, first_, count_, rests)) continue;
    for (Index r = 0; r < count_; ++r) *right_.lo.at(r, j) += rests[r] * roots_[r];
    right_.has_lo[strip] = true;
    whole_[strip] = false;
  }
}

void ExactPanel::weigh(Index strip) {
  left_.has_lo[strip] = true;
  for (Index j = strip * kStrip; j < (strip + 1) * kStrip; j += kLanes) {
    const double *const hi = right_.hi.at(0, j), *const lo = right_.lo.at(0, j),
                        *const shares = shares_.data();
    double *const out_hi = left_.hi.at(0, j), *const out_lo = left_.lo.at(0, j);
    for (Index r = 0, count = count_; r < count; ++r) {
      const DoubleDoubles z(Doubles::load(hi + r * kStrip), Doubles::load(lo + r * kStrip));
      const DoubleDoubles product = loose_product(z, Doubles(shares[r]));
      product.hi.store(out_hi + r * kStrip);
      product.lo.store(out_lo + r * kStrip);
    }
    store_norms(column_squares(left_.hi, j, count_), &left_.norms[j]);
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

double ExactPanel::whole_bound(Strips strips) const {
  if (weighted_ || std::count(whole_.begin() + strips.first, whole_.begin() + strips.end, 0) > 0)
    return kInfinity;
  const auto norms = right_.norms.begin();
  const double norm = *std::max_element(norms + strips.first * kStrip, norms + strips.end * kStrip);
  return norm * norm;
}

}  // namespace fastls
