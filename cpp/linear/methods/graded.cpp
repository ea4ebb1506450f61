#include "linear/methods/graded.hpp"

#include "kernels/vectors.hpp"
#include "linear/solve/factored_system.hpp"
#include "linear/solve/precision.hpp"

namespace fastls {
namespace {

using simd::Doubles;
using DoubleDoubles = Twofold<Doubles>;
constexpr int kLanes = Doubles::kLanes, kVectors = 2, kWidth = kVectors * kLanes;
constexpr Index kBlocksInTask = 8;

// Reflecting ends once as many columns as there are rows left lie within this factor of the largest, and the
// last so many pivots fell by less than the next factor. A small table is graded to the end.
constexpr double kFlat = 1e4, kLeastFall = 4;
constexpr std::size_t kRecentPivots = 6;
// A pivot that is mostly rounding passes on only this share of itself, or it would condemn every other
// column.
constexpr double kMostPassedNoise = 1e-4;
// Noise under this share of a pivot does no harm.
constexpr double kHiddenPivot = 0.1;
// The rounding in the open rows may be this many times its estimate.
constexpr double kOpenNoiseError = 4;
// What the reflections themselves leave of a column that others span.
constexpr double kReflectionNoise = 0x1p-94;

// kWidth columns of the weighted rows, each scaled to a norm near 1. The anchor, if any, is row 0.
struct Block {
  Buffer<double> values;  // For each row, the high halves and then the low ones.
  // In the scaled units: the norm over the rows still open, and that of the inputs' rounding.
  double unit[kWidth] = {}, left[kWidth] = {}, noise[kWidth] = {};
  // The most rounding that one value has, before its row's weight.
  double grain[kWidth] = {};

  double* row(Index i) { return &values[2 * kWidth * i]; }
  DoubleDoubles load(Index i, int v) {
    return {Doubles::load(row(i) + v * kLanes), Doubles::load(row(i) + kWidth + v * kLanes)};
  }
};

class Grader {
 public:
  Grader(const Rows& rows, DualRows& dual, Team& team)
      : dual_(dual),
        team_(team),
        anchored_(dual.weights.anchor >= 0),
        n_(dual.count() + anchored_),
        features_(ceil_div(rows.x.cols, kWidth)),
        blocks_(features_ + ceil_div(rows.y.cols, kWidth)),
        rows_(dual.weights.kept),
        roots_(dual.weights.roots) {
    if (anchored_) {
      rows_.insert(rows_.begin(), dual.weights.anchor);
      roots_.insert(roots_.begin(), dual.weights.anchor_root);
    }
    for (Index i = 0; i < n_; ++i) open_.push_back(i);
    amplitudes_ = roots_;
    for_blocks([&](Index b) { read(b < features_ ? rows.x : rows.y, b); });
  }

  void run() {
    std::vector<DoubleDouble> column(n_);
    if (anchored_) {
      for (Index i = 0; i < n_; ++i) column[i] = roots_[i] * std::ldexp(1.0, -std::ilogb(roots_[0]));
      reflect(column, 0, 0, 0);
    }
    std::vector<double> pivots;
    while (!open_.empty()) {
      std::vector<double> left =
          in_caller_units([&](const Block& block, int j) { return is_noise(block, j) ? 0 : block.left[j]; });
      const Index best = std::max_element(left.begin(), left.end()) - left.begin();
      pivots.push_back(left[best]);
      clear_noise(pivots.back());
      if (pivots.back() == 0 || is_flat(pivots, left)) break;
      Block& block = blocks_[best / kWidth];
      const Index j = best % kWidth;
      Index row = open_[0];
      std::fill(column.begin(), column.end(), 0.0);
      for (const Index i : open_) {
        column[i] = {block.row(i)[j], block.row(i)[kWidth + j]};
        if (std::abs(column[i].hi) > std::abs(column[row].hi)) row = i;
      }
      dual_.row_noise[row - anchored_] = open_noise() / std::sqrt(static_cast<double>(n_));
      dual_.reflections.push_back(reflect(column, row,
                                          std::min(block.noise[j] / block.left[j], kMostPassedNoise),
                                          block.grain[j] / block.left[j]));
    }
    const double noise = open_noise() / std::sqrt(dual_.weights.total);
    for (const Index i : open_) dual_.row_noise[i - anchored_] = noise * roots_[i];
    for_blocks([&](Index b) { write(b); });
  }

 private:
  template <class Visit>
  void for_blocks(Visit visit) {
    const auto count = static_cast<Index>(blocks_.size());
    team_.run(ceil_div(count, kBlocksInTask), [&](Index task, int) {
      for (Index b = task * kBlocksInTask; b < std::min(count, (task + 1) * kBlocksInTask); ++b) visit(b);
    });
  }

  Reflected& part(Index b) const { return b < features_ ? dual_.z : dual_.t; }
  Index first_column(Index b) const { return (b < features_ ? b : b - features_) * kWidth; }
  Index width(Index b) const { return std::min<Index>(kWidth, part(b).cols - first_column(b)); }

  void read(const Table& table, Index b) {
    Block& block = blocks_[b];
    const Index first = first_column(b), count = width(b);
    block.values.resize(2 * kWidth * n_);
    std::vector<double> x(table.rows * count), rests(table.rows);
    table.read_columns(first, count, x.data());
    for (Index j = 0; j < count; ++j) {
      const double norm = part(b).norms[first + j];
      if (norm == 0) continue;
      const double unit = block.unit[j] = std::ldexp(1.0, -std::clamp(std::ilogb(norm), -1000, 1000));
      block.left[j] = norm * unit;
      block.noise[j] =
          std::hypot(part(b).noise[first + j] * unit, std::sqrt(kAbsentSquare) / kRoundings * norm * unit);
      const bool rounded = !table.sparse && table.columns[first + j].rounds() &&
                           table.columns[first + j].read_rests(0, 0, table.rows, rests.data());
      const auto at = [&](Index i) {
        return DoubleDouble(x[rows_[i] * count + j], rounded ? rests[rows_[i]] : 0);
      };
      const DoubleDouble shift = anchored_ ? at(0) : 0.0;
      double largest = 0, squares = 0;
      for (Index i = 0; i < n_; ++i) {
        const double size = std::fabs(at(i).hi) * unit;
        largest = std::max(largest, size), squares += square(size * roots_[i]);
        const DoubleDouble value = (at(i) - shift) * roots_[i];
        block.row(i)[j] = value.hi * unit;
        block.row(i)[kWidth + j] = value.lo * unit;
      }
      block.grain[j] = block.noise[j] * largest / std::sqrt(squares);
    }
  }

  void write(Index b) {
    Block& block = blocks_[b];
    for (Index i = anchored_; i < n_; ++i) {
      double* const out = &part(b).values[(i - anchored_) * part(b).cols + first_column(b)];
      for (Index j = 0; j < width(b); ++j) out[j] = block.unit[j] > 0 ? block.row(i)[j] / block.unit[j] : 0;
    }
  }

  // Something of each feature.
  template <class Size>
  std::vector<double> in_caller_units(Size size) const {
    std::vector<double> out(dual_.z.cols);
    for (Index j = 0; j < dual_.z.cols; ++j) {
      const Block& block = blocks_[j / kWidth];
      if (block.unit[j % kWidth] > 0)
        out[j] = size(block, static_cast<int>(j % kWidth)) / block.unit[j % kWidth];
    }
    return out;
  }

  bool is_noise(const Block& block, int j) const {
    // Once the heavy rows are closed, most of the rounding has gone with them.
    const double noise = std::min(block.noise[j], kOpenNoiseError * block.grain[j] * open_amplitude_);
    return block.left[j] <= (dual_.penalised ? kReflectionNoise : kRoundings * noise);
  }

  // Clears the columns of which only noise is left, if that would hide the next pivot.
  void clear_noise(double pivot) {
    for (Index b = 0; b < features_; ++b) {
      Block& block = blocks_[b];
      for (int j = 0; j < kWidth; ++j) {
        if (!is_noise(block, j) || !(block.left[j] > kHiddenPivot * pivot * block.unit[j])) continue;
        block.left[j] = 0;
        for (const Index i : open_) block.row(i)[j] = block.row(i)[kWidth + j] = 0;
      }
    }
  }

  double open_noise() const {
    return norm_of(in_caller_units(
        [&](const Block& block, int j) { return dual_.noise_within(block.noise[j], block.left[j]); }));
  }

  bool is_flat(const std::vector<double>& pivots, std::vector<double>& left) const {
    if (pivots.size() <= kRecentPivots || gram_work(dual_.z.cols, n_, 0) <= kSmall) return false;
    left.erase(std::remove(left.begin(), left.end(), 0.0), left.end());
    const auto last = left.begin() + std::min(open_.size(), left.size()) - 1;
    std::nth_element(left.begin(), last, left.end(), std::greater<>());
    return pivots.back() <= kFlat * *last && pivots.rbegin()[kRecentPivots] <= kLeastFall * pivots.back();
  }

  // Gathers the column x into this row, and closes the row: I − v vᵀ, with v along x + sign(x_row) ‖x‖ e_row.
  // `noise` is that of x as a share of its norm, which reaches each column in step with its part along x.
  // So does `grain`.
  std::vector<double> reflect(std::vector<DoubleDouble>& v, Index row, double noise, double grain) {
    const DoubleDouble length = sqrt(dot(v.data(), v.data(), n_)) * std::copysign(1.0, v[row].hi);
    v[row] += length;
    const DoubleDouble scale = DoubleDouble(1.0) / sqrt(length * v[row]);
    for (DoubleDouble& entry : v) entry *= scale;
    for_blocks([&](Index b) { reflect(blocks_[b], v, row, noise, grain); });
    std::vector<double> parts;
    for (const Index i : open_) parts.push_back(std::fabs(v[i].hi) * amplitudes_[i]);
    const double along = norm_of(parts);
    open_.erase(std::find(open_.begin(), open_.end(), row));
    parts.clear();
    for (const Index i : open_) parts.push_back(amplitudes_[i] = std::hypot(amplitudes_[i], v[i].hi * along));
    open_amplitude_ = norm_of(parts);
    return {v.begin() + anchored_, v.end()};
  }

  void reflect(Block& block, const std::vector<DoubleDouble>& v, Index row, double noise,
               double grain) const {
    DoubleDoubles along[kVectors];
    Doubles squares[kVectors];
    for (int e = 0; e < kVectors; ++e) along[e] = DoubleDoubles(0.0), squares[e] = 0.0;
    for (const Index i : open_) {
      for (int e = 0; e < kVectors; ++e)
        accumulate(along[e], loose_product(block.load(i, e), {v[i].hi, v[i].lo}));
    }
    for (DoubleDoubles& sum : along) sum = normalised(sum);
    for (const Index i : open_) {
      for (int e = 0; e < kVectors; ++e) {
        DoubleDoubles value = block.load(i, e);
        accumulate(value, loose_product(along[e], {-v[i].hi, -v[i].lo}));
        value = normalised(value);
        value.hi.store(block.row(i) + e * kLanes);
        value.lo.store(block.row(i) + kWidth + e * kLanes);
        if (i != row) squares[e] = madd(value.hi, value.hi, squares[e]);
      }
    }
    for (int e = 0; e < kVectors; ++e) squares[e].store(block.left + e * kLanes);
    for (int j = 0; j < kWidth; ++j) {
      block.left[j] = std::sqrt(block.left[j]);
      block.noise[j] = std::sqrt(square(block.noise[j]) + square(block.row(row)[j] * noise));
      block.grain[j] = std::sqrt(square(block.grain[j]) + square(block.row(row)[j] * grain));
    }
  }

  DualRows& dual_;
  Team& team_;
  Index anchored_, n_, features_;  // The last counts blocks.
  std::vector<Block> blocks_;
  std::vector<Index> rows_, open_;
  std::vector<double> roots_;
  // How much of a column's grain each row now holds, and the norm of that over the open rows.
  std::vector<double> amplitudes_;
  double open_amplitude_ = std::numeric_limits<double>::infinity();
};

}  // namespace

void grade(const Rows& rows, DualRows& dual, Team& team) {
  require_memory(16.0 * static_cast<double>(dual.count()) * static_cast<double>(rows.width()),
                 "an ill-conditioned fit of more columns than rows");
  Grader(rows, dual, team).run();
  dual.graded = true;
}

std::pair<DualRows, Moments> penalised_dual(const Rows& rows, bool fit_intercept) {
  Team team(dual_nanoseconds(rows));
  DualRows dual(rows, fit_intercept, true, team);
  Moments gram = dual.gram(team);
  if (needs_grading(FactoredSystem<double>(gram, 0, false, team).factor)) {
    grade(rows, dual, team);
    gram = dual.gram(team);
  }
  return {std::move(dual), std::move(gram)};
}

}  // namespace fastls
