#include "linear/moments/gram.hpp"
#include "linear/moments/reader.hpp"

namespace fastls {
namespace {

using simd::Doubles;
using DoubleDoubles = Twofold<Doubles>;
constexpr int kLanes = Doubles::kLanes;

// An unnormalised sum loses a little with each term; over 32 it stays far below the threshold of rank.
constexpr Index kExactPanelRows = 32;
// Up to this many sums (1 MB), each thread keeps its own copy.
constexpr Index kPrivateSums = 65536;
// With more sums than this, a chunk can outlast the interval between two polls.
constexpr Index kPolledSums = 4096;
// The rows of the sums that one task takes when the threads share them.
constexpr Index kRowsInTask = 16;

// A panel of double-double values: z, shifted without rounding, and w · z.
class ExactPanel {
 public:
  ExactPanel(const Rows& rows, Index capacity)
      : weighted_(rows.weights.has_value()),
        hi_(rows.width(), capacity),
        lo_(hi_),
        weighted_hi_(weighted_ ? rows.width() : 0, capacity),
        weighted_lo_(weighted_hi_) {}

  void read(const PanelReader& reader, const ColumnScaling& scaling, Index first, Index count) {
    count_ = count;
    reader.read(first, count, hi_);
    double weights[kExactPanelRows];
    reader.read_weights(first, count, weights);
    for (Index j = 0; j < hi_.width(); j += kLanes) {
      double offsets[kLanes] = {};
      for (Index lane = 0; lane < kLanes && j + lane < static_cast<Index>(scaling.shift.size()); ++lane) {
        offsets[lane] = -scaling.shift[j + lane] * scaling.scale[j + lane];
      }
      for (Index r = 0; r < count; ++r) {
        // A row of weight zero may hold anything finite, and times zero it keeps only a NaN.
        const Doubles value = Doubles::load(hi_.at(r, j)) * (weights[r] > 0 ? 1.0 : 0.0);
        const DoubleDoubles z = two_sum(value, Doubles::load(offsets));
        z.hi.store(hi_.at(r, j));
        z.lo.store(lo_.at(r, j));
        if (!weighted_) continue;
        const DoubleDoubles wz = loose_product(z, Doubles(weights[r]));
        wz.hi.store(weighted_hi_.at(r, j));
        wz.lo.store(weighted_lo_.at(r, j));
      }
    }
  }

  // Adds to row i of sums laid out as in Moments.
  void add_row(Index i, const Moments& shape, DoubleDouble* sums) const {
    const bool squares = i > shape.ones();
    const Index m = shape.width();
    for (Index j = i - i % kLanes; j < m; j += kLanes) {
      const DoubleDoubles total = squares ? products<true>(j, j) : products<false>(i, j);
      double hi[kLanes], lo[kLanes];
      total.hi.store(hi);
      total.lo.store(lo);
      DoubleDouble* const out = sums + i * m + j;
      for (Index lane = std::max<Index>(i - j, 0); lane < std::min<Index>(kLanes, m - j); ++lane) {
        out[lane] += DoubleDouble(hi[lane], lo[lane]);
      }
    }
  }

 private:
  // Σ w z_i z_j for a vector of columns j, and one column i or, for `Squares`, the same vector.
  template <bool Squares>
  DoubleDoubles products(Index i, Index j) const {
    const double *a_hi = (weighted_ ? weighted_hi_ : hi_).at(0, i), *b_hi = hi_.at(0, j);
    const double *a_lo = (weighted_ ? weighted_lo_ : lo_).at(0, i), *b_lo = lo_.at(0, j);
    const auto left = [](const double* at) { return Squares ? Doubles::load(at) : Doubles(*at); };
    DoubleDoubles total(0.0);
    for (Index e = 0; e < count_ * kStrip; e += kStrip) {
      accumulate(total, loose_product(DoubleDoubles(left(a_hi + e), left(a_lo + e)),
                                      DoubleDoubles(Doubles::load(b_hi + e), Doubles::load(b_lo + e))));
    }
    return normalised(total);
  }

  bool weighted_;
  Index count_ = 0;
  Panel hi_, lo_, weighted_hi_, weighted_lo_;
};

}  // namespace

void add_exact_gram(const Rows& rows, Moments& moments, Team& team) {
  const PanelReader reader(rows, moments.scaling, false);
  const Chunks chunks(rows.count(), kExactPanelRows);
  const Index sum_rows = moments.features + 1 + (moments.targets > 0);
  const Index size = static_cast<Index>(moments.sums.size());

  // With many columns the threads share each chunk's sums by rows. The additions are the same either way.
  const bool shared = size > kPrivateSums;
  struct Worker {
    ExactPanel panel;
    std::vector<DoubleDouble> sums;
  };
  std::vector<std::optional<Worker>> workers(team.size());
  const auto add_chunk = [&](Index chunk, int id) {
    if (!workers[id]) workers[id] = {{rows, chunks.panel_rows}, std::vector<DoubleDouble>(size, 0.0)};
    Worker& worker = *workers[id];
    const auto add_rows = [&](Index first, Index end) {
      for (Index i = first; i < std::min(end, sum_rows); ++i)
        worker.panel.add_row(i, moments, worker.sums.data());
    };
    chunks.for_panels(chunk, [&](Index first, Index count, Index) {
      if (size > kPolledSums) team.poll();
      worker.panel.read(reader, moments.scaling, first, count);
      if (!shared) return add_rows(0, sum_rows);
      team.run(ceil_div(sum_rows, kRowsInTask),
               [&](Index task, int) { add_rows(task * kRowsInTask, (task + 1) * kRowsInTask); });
    });
  };
  const auto merge = [&](Index, int id) {
    for (Index e = 0; e < size; ++e) moments.sums[e] += std::exchange(workers[id]->sums[e], 0.0);
  };
  if (!shared) return team.reduce(chunks.count(), add_chunk, merge);
  for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
    add_chunk(chunk, 0);
    merge(chunk, 0);
  }
}

}  // namespace fastls
