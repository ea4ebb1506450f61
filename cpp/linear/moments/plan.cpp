#include "linear/moments/plan.hpp"

#include "linear/moments/entries.hpp"

namespace fastls {
namespace {

constexpr double kLanes = simd::Doubles::kLanes;

// The sample is this many short runs of rows at most, and one run for so many of the table's rows.
constexpr Index kMostRuns = 48, kRunRows = 4, kRowsForRun = 128, kLeastRuns = 4;
// Below this many rows × columns², no plan repays its sample.
constexpr double kLeastWork = 2e6;
// The shares of entries up to which a column may be read as sparse.
constexpr double kDensities[] = {0.05, 0.15, 0.35};
// A variable is read once for all its sparse levels, so only one that nearly every row has stays dense.
constexpr double kMostIndicatorDensity = 0.9;

struct ColumnSample {
  double density = 0;
  bool ones = true, whole = true;
};

// For each column of the table.
std::vector<ColumnSample> sample_of(const Table& table) {
  const EntryReader reader(table, indices_below(table.cols));
  const Index runs = std::clamp(table.rows / kRowsForRun, kLeastRuns, kMostRuns);
  const Index count = std::min(kRunRows, table.rows);
  std::vector<ColumnSample> columns(table.cols);
  Entries entries;
  for (Index run = 0; run < runs; ++run) {
    reader.read((table.rows - count) * (2 * run + 1) / (2 * runs), count, entries);
    for (Index i = 0; i < count; ++i) {
      for (Index e = entries.begin[i]; e < entries.end[i]; ++e) {
        ColumnSample& column = columns[entries.columns[e]];
        const double value = entries.values[e];
        column.density += 1 / static_cast<double>(runs * count);
        column.ones &= value == 1;
        column.whole &= std::abs(value) < 0x1p18 && value == static_cast<std::int32_t>(value);
      }
    }
  }
  return columns;
}

// The costs below are processor cycles for one row, and need only be right within a factor of 1.5.
class Costs {
 public:
  explicit Costs(const Rows& rows) : rows_(rows), x_(sample_of(rows.x)) {
    for (const ColumnSample& target : sample_of(rows.y)) whole_targets_ &= target.whole;
  }

  bool is_sparse(Index j, double density) const {
    const bool indicator = !rows_.x.sparse && rows_.x.columns[j].places;
    return x_[j].density < (indicator && density > 0 ? kMostIndicatorDensity : density);
  }

  double plain() const { return reading(0) + products(rows_.x.cols); }
  double refining() const { return reading(0) + 10 + 3 * static_cast<double>(rows_.width()) / kLanes; }

  // With the columns that are emptier than this read as sparse.
  double exact(double density) const {
    Index dense = 0;
    double entries = 0;
    bool whole = whole_targets_ && !rows_.weights, ones = !rows_.weights;
    for (Index j = 0; j < rows_.x.cols; ++j) {
      if (is_sparse(j, density)) {
        entries += x_[j].density;
        ones &= x_[j].ones;
      } else {
        ++dense;
        whole &= x_[j].whole;
      }
    }
    const double vectors = std::ceil(static_cast<double>(dense + 1 + rows_.y.cols) / kLanes);
    const double overhead = dense == rows_.x.cols ? 0 : 30;
    return reading(density) + 6 * vectors +
           products(dense) * (whole           ? 1
                              : rows_.weights ? 6
                                              : 4) +
           overhead + entries * (8 + (whole ? 2 : 6) * vectors + entries * (ones ? 0.7 : 4));
  }

 private:
  double products(Index features) const {
    const auto down = static_cast<double>(ceil_div(features + 1, kStrip));
    const auto across = static_cast<double>(ceil_div(features + 1 + rows_.y.cols, kStrip));
    return 0.6 * down * (across - (down - 1) / 2) * kStrip * kStrip / kLanes;
  }

  double reading(double density) const {
    double total = static_cast<double>(rows_.y.cols);
    for (Index j = 0; j < rows_.x.cols; ++j) {
      const bool stored = !rows_.x.sparse && !rows_.x.columns[j].places;
      if (is_sparse(j, density)) {
        total += stored ? 0.3 : 0;
      } else {
        total += rows_.x.sparse ? 0.5 + 4 * x_[j].density : stored ? 0.5 : 2.5;
      }
    }
    return total;
  }

  const Rows& rows_;
  std::vector<ColumnSample> x_;
  bool whole_targets_ = true;
};

}  // namespace

GramPlan plan_gram(const Rows& rows, bool exact) {
  const auto n = static_cast<double>(rows.count()), p = static_cast<double>(rows.x.cols);
  // The sums, a chunk's share of them, and a factor.
  require_memory(40 * (p + 2) * static_cast<double>(rows.width()), "the Gram matrix");
  if (n * (p + 2) * (p + 2) < kLeastWork) return {exact, {}, false};
  const Costs costs(rows);
  double best = 0, least = costs.exact(0);
  for (const double density : kDensities) {
    if (const double cost = costs.exact(density); cost < least) best = density, least = cost;
  }
  GramPlan plan{exact, {}, least <= costs.plain() + costs.refining()};
  for (Index j = 0; j < rows.x.cols; ++j) {
    if (costs.is_sparse(j, best)) plan.sparse.push_back(j);
  }
  // Tables of indicators are seldom well conditioned, so they would be refined.
  plan.exact |= plan.exact_beats_refining && !plan.sparse.empty();
  return plan;
}

Rows every(const Rows& rows, Index step) {
  Rows part = rows;
  for (Table* table : {&part.x, &part.y}) {
    table->rows = ceil_div(table->rows, step);
    for (Column& column : table->columns) column = column.strided(0, step);
  }
  if (rows.weights) part.weights = rows.weights->strided(0, step);
  return part;
}

}  // namespace fastls
