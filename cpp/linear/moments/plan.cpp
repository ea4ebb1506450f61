#include "linear/moments/plan.hpp"

#include "linear/moments/sparse_sums.hpp"

namespace fastls {
namespace {

constexpr double kLanes = simd::Doubles::kLanes;

// The sample has one row for so many of the table's, within these limits.
constexpr Index kRowsForSampled = 64, kLeastSampled = 16, kMostSampled = 96;
// Below this many rows × columns², no plan repays its sample.
constexpr double kLeastWork = 2e6;
// The densities up to which columns may be read as sparse. That of a categorical variable is 1 / its columns.
constexpr double kDensities[] = {0.05, 0.15, 0.35, 1.01};
// Beyond this density only a column of zeros and ones may be sparse, and none that may be constant.
constexpr double kMostNumericDensity = 0.35, kMostDensity = 0.999;
// The sparse columns may be only the categorical ones, or those of zeros and ones too, or any. Each kind
// makes all the entries dearer.
enum class Kind { categorical, ones, any };

struct ColumnSample {
  double density = 0;
  bool ones = true, whole = true;

  void note(const double* values, Index count, double share) {
    Index nonzero = 0, unlike_one = 0, fractions = 0;
    for (Index i = 0; i < count; ++i) {
      nonzero += values[i] != 0;
      unlike_one += values[i] != 1;
      // Adding this and taking it away rounds to a whole number.
      constexpr double kRounder = 0x1.8p52;
      fractions += !(std::fabs(values[i]) < 0x1p18) | ((values[i] + kRounder) - kRounder != values[i]);
    }
    density += share * static_cast<double>(nonzero);
    ones = ones && nonzero + unlike_one == count;
    whole = whole && fractions == 0;
  }
};

// For each column of the table.
std::vector<ColumnSample> sample_of(const Table& table) {
  const Index count =
      std::min(std::clamp(table.rows / kRowsForSampled, kLeastSampled, kMostSampled), table.rows);
  // An odd step is less likely to follow a cycle in the rows.
  const Index step = (table.rows / count - 1) | 1, first = (table.rows - 1 - (count - 1) * step) / 2;
  const double share = 1 / static_cast<double>(count);
  std::vector<ColumnSample> columns(table.cols);
  double values[kMostSampled];
  for (Index i = 0; i < count && table.sparse; ++i) {
    const SparseRows& x = *table.sparse;
    for (Index row = first + i * step, e = x.starts[row]; e < x.starts[row + 1]; ++e)
      columns[x.columns[e]].note(&(values[0] = x.values[e]), 1, share);
  }
  for (Index j = 0; j < table.cols && !table.sparse; j += std::max<Index>(table.indicators(j), 1)) {
    const Column column = table.columns[j].strided(first, step);
    if (!column.places) {
      column.read(0, count, values);
      columns[j].note(values, count, share);
      continue;
    }
    std::int32_t places[kMostSampled];
    column.read_places(0, count, places);
    const std::optional<Column> multiplier = column.multiplier();
    multiplier ? multiplier->read(0, count, values) : void(std::fill_n(values, count, 1.0));
    for (Index i = 0; i < count; ++i) {
      if (places[i] >= 0) columns[j + places[i]].note(values + i, 1, share);
    }
  }
  return columns;
}

// The sparse columns of one way to read the rows, and what that costs.
struct Division {
  std::vector<Index> sparse;
  double entries = 0, cycles = 0;
};

// The costs below are processor cycles for one row, and need only be right within a factor of 1.5.
class Costs {
 public:
  explicit Costs(const Rows& rows)
      : rows_(rows), x_(sample_of(rows.x)), thresholds_(rows.x.cols), kinds_(rows.x.cols) {
    for (const ColumnSample& target : sample_of(rows.y)) whole_targets_ = whole_targets_ && target.whole;
    for (Index j = 0, levels = 0; j < rows.x.cols; ++j) {
      const bool categorical = !rows.x.sparse && rows.x.columns[j].places;
      if (categorical && rows.x.columns[j].place == 0) levels = rows.x.indicators(j);
      kinds_[j] = categorical ? Kind::categorical : x_[j].ones ? Kind::ones : Kind::any;
      const double most = kinds_[j] == Kind::any ? kMostNumericDensity : kMostDensity;
      thresholds_[j] = x_[j].density >= most ? 2
                       : categorical         ? 1 / static_cast<double>(levels)
                                             : x_[j].density;
    }
  }

  double plain() const { return reading({}) + products(rows_.x.cols); }
  double refining() const { return reading({}) + 10 + 3 * static_cast<double>(rows_.width()) / kLanes; }

  Division cheapest(bool exact) const {
    Division best{{}, 0, cycles({}, 0, exact)};
    std::vector<std::vector<Index>> tried(1);
    for (const double density : kDensities) {
      for (const Kind kind : {Kind::categorical, Kind::ones, Kind::any}) {
        Division division;
        for (Index j = 0; j < rows_.x.cols; ++j) {
          if (thresholds_[j] >= density || kinds_[j] > kind) continue;
          division.sparse.push_back(j);
          division.entries += x_[j].density;
        }
        if (std::find(tried.begin(), tried.end(), division.sparse) != tried.end()) continue;
        tried.push_back(division.sparse);
        division.cycles = cycles(division.sparse, division.entries, exact);
        if (division.cycles < best.cycles) best = std::move(division);
      }
    }
    return best;
  }

 private:
  double cycles(const std::vector<Index>& sparse, double entries, bool exact) const {
    const bool weighted = rows_.weights.has_value();
    bool whole = whole_targets_ && !weighted, ones = true;
    for (Index j = 0, next = 0; j < rows_.x.cols; ++j) {
      const bool is_sparse = next < static_cast<Index>(sparse.size()) && sparse[next] == j;
      next += is_sparse;
      (is_sparse ? ones : whole) &= is_sparse ? x_[j].ones : x_[j].whole;
    }
    const Index dense = rows_.x.cols - static_cast<Index>(sparse.size()), width = dense + 1 + rows_.y.cols;
    const double vectors = std::ceil(static_cast<double>(width) / kLanes);
    const double of_dense = reading(sparse) + vectors * (exact ? 6 : 0) + vectors * (weighted ? 3 : 0) +
                            products(dense) * (!exact || whole ? 1
                                               : weighted      ? 5
                                                               : 4);
    if (sparse.empty()) return of_dense;

    const std::vector<Crossing> crossings = cross_variables(rows_.x, sparse, width);
    Index slots = crossings.empty() ? static_cast<Index>(sparse.size()) : 0;
    for (const Crossing& crossing : crossings) slots += crossing.cells;
    const double listing = crossings.empty() ? (ones ? 40 : 80) + 10 * entries : 0;
    if (!crossings.empty()) entries = static_cast<double>(crossings.size());
    const bool counted = ones && !weighted, plainly = !exact || (whole && counted);
    const double pairs = entries * (entries + (ones && !crossings.empty() ? -1 : 1)) / 2;
    return of_dense + listing +
           entries * (1 + vectors * (plainly   ? 5
                                     : counted ? 7
                                               : 11)) +
           (counted ? std::min(counting_cycles(entries, slots), 5 * pairs)
                    : pairs * (!exact ? 4
                               : ones ? 6
                                      : 9));
  }

  double products(Index features) const {
    const auto down = static_cast<double>(features + 1), across = down + static_cast<double>(rows_.y.cols);
    return std::max(0.6 * down * (across - down / 2 + kStrip / 2) / kLanes, 4.0);
  }

  double reading(const std::vector<Index>& sparse) const {
    double total = static_cast<double>(rows_.y.cols);
    for (Index j = 0, next = 0; j < rows_.x.cols; ++j) {
      const bool is_sparse = next < static_cast<Index>(sparse.size()) && sparse[next] == j;
      next += is_sparse;
      if (rows_.x.sparse) {
        total += is_sparse ? 0 : 0.5 + 4 * x_[j].density;
      } else if (rows_.x.columns[j].places) {
        total += (is_sparse ? 0 : 0.2) + (rows_.x.columns[j].place > 0 ? 0 : is_sparse ? 0.5 : 2.5);
      } else {
        total += is_sparse ? 0.3 : 0.5;
      }
    }
    return total;
  }

  const Rows& rows_;
  std::vector<ColumnSample> x_;
  std::vector<double> thresholds_;  // For each column, the density from which it counts as sparse.
  std::vector<Kind> kinds_;
  bool whole_targets_ = true;
};

// Also refuses a Gram matrix that cannot fit.
bool repays_a_plan(const Rows& rows) {
  const auto n = static_cast<double>(rows.count()), p = static_cast<double>(rows.x.cols);
  // The sums, a chunk's share of them, and a factor.
  require_memory(40 * (p + 2) * static_cast<double>(rows.width()), "the Gram matrix");
  return n * (p + 2) * (p + 2) >= kLeastWork;
}

}  // namespace

GramPlan plan_gram(const Rows& rows, bool exact) {
  if (!repays_a_plan(rows)) return {exact, {}, false};
  const Costs costs(rows);
  Division best = costs.cheapest(true);
  GramPlan plan{exact, std::move(best.sparse), best.cycles <= costs.plain() + costs.refining()};
  plan.entries = best.entries;
  // Tables of indicators are seldom well conditioned, so they would be refined.
  plan.exact = exact || (plan.exact_beats_refining && !plan.sparse.empty());
  return plan;
}

GramPlan plan_hessian(const Rows& rows) {
  if (!repays_a_plan(rows)) return {};
  Division best = Costs(rows).cheapest(false);
  return {false, std::move(best.sparse), false, true, true, best.entries};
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
