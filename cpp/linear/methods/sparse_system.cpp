#include <string>

#include "kernels/vectors.hpp"
#include "linear/methods/compressed.hpp"
#include "linear/methods/sparse_ridge.hpp"
#include "linear/solve/precision.hpp"

namespace fastls {
namespace {

// Below this, a sum of squares has terms that are no longer normal numbers.
constexpr double kLeastSquares = 1e-290;
// A column's zeros count if they have over this share of the weight. Less may be the rounding of two sums.
constexpr double kLeastZeroWeight = 1e-12;
// Eliminating a singleton cannot overflow while it lies within this factor of 1, and alpha is above the next.
constexpr double kWidestSingleton = 1e30, kLeastEliminatingAlpha = 1e-100;
// The share of each diagonal entry that is added before factoring: well above the factor's own rounding.
constexpr double kDamping = 1e-11;
// Forming and ordering the Gram matrix costs about this much for each pair of entries in a row.
constexpr double kPairNanoseconds = 40;
// The largest Gram matrix and factor: about 240 MB, and some seconds.
constexpr Index kMostGramEntries = 20'000'000;
constexpr double kMostOperations = 1e10;
// A block of columns helps if rows have this many entries in it on average. With more than the next figure,
// as for n-grams of letters, it costs many steps and saves none.
constexpr Index kLeastLeading = 2, kMostLeading = 32;
constexpr Index kRowsInRead = 256;
constexpr std::int32_t kEmpty = -1, kSingleton = -2;

// Calls visit(row, its first entry, its length, its values) for some rows.
template <class Visit>
void for_rows(const SparseRows& x, Index first, Index end, Team& team, Visit visit) {
  std::vector<double> values;
  for (; first < end; first += kRowsInRead) {
    team.poll();
    const Index last = std::min(first + kRowsInRead, end), base = x.starts[first];
    values.resize(x.starts[last] - base);
    x.values.read(base, static_cast<Index>(values.size()), values.data());
    for (Index i = first; i < last; ++i)
      visit(i, x.starts[i], x.starts[i + 1] - x.starts[i], values.data() + (x.starts[i] - base));
  }
}

double largest_weight(const std::optional<Column>& weights, Index rows) {
  double largest = weights ? 0 : 1;
  for (Index i = 0; weights && i < rows; ++i) largest = std::max(largest, (*weights)[i]);
  return largest;
}

}  // namespace

SparseSystem::SparseSystem(const Rows& rows, bool fit_intercept, double least_alpha, Team& team)
    : fit_intercept(fit_intercept), team_(team) {
  const Index p = rows.x.cols;
  require_memory(160.0 * static_cast<double>(p) + 64.0 * static_cast<double>(rows.count()),
                 "the coefficients");
  if (p > INT32_MAX) throw std::invalid_argument("X may have at most 2147483647 columns");
  offsets = fit_intercept ? far_offsets(rows) : Vector(p);
  const bool shifted = std::count(offsets.begin(), offsets.end(), 0.0) < p;
  const bool eliminate =
      least_alpha * unit_for(largest_weight(rows.weights, rows.count())) > kLeastEliminatingAlpha;
  if (shifted || !rows.x.sparse) {
    copy(CompressedRows(rows.x, offsets, team).view(), eliminate);
  } else {
    copy(rows.x, eliminate);
  }
  const Vector epsilons = shifted && least_alpha == 0 ? rows.x.epsilons() : Vector();
  for (const Index j : sources)
    rounding_.push_back(epsilons.empty() ? 0 : kRoundings * epsilons[j] * std::fabs(offsets[j]));
  set_weights(rows.weights);
}

void SparseSystem::copy(const Table& table, bool eliminate) {
  const SparseRows& x = *table.sparse;
  // A value that may not be eliminated counts twice.
  std::vector<Index> counts(table.cols), lengths(table.rows);
  bool ones = true;
  for_rows(x, 0, table.rows, team_, [&](Index i, Index start, Index length, const double* values) {
    lengths[i] = length;
    for (Index e = 0; e < length; ++e) {
      const double size = std::fabs(values[e]);
      counts[x.columns[start + e]] +=
          2 - (eliminate & (size < kWidestSingleton) & (size > 1 / kWidestSingleton));
      ones &= values[e] == 1;
    }
  });

  // Full columns come first, by powers of two, so that they share the first-level cache.
  std::vector<std::int32_t> numbers(table.cols);
  std::vector<std::vector<Index>> by_size(64);
  bool any_singleton = false;
  for (Index j = 0; j < table.cols; ++j) {
    numbers[j] = counts[j] == 0 ? kEmpty : kSingleton;
    any_singleton |= counts[j] == 1;
    if (counts[j] > 1) by_size[63 - std::ilogb(static_cast<double>(counts[j]))].push_back(j);
  }
  for (const std::vector<Index>& columns : by_size) {
    for (const Index j : columns)
      numbers[j] = static_cast<std::int32_t>(sources.size()), sources.push_back(j);
  }
  for (Index i = 0; any_singleton && i < table.rows; ++i) {
    Index length = 0;
    for (Index e = x.starts[i], end = x.starts[i + 1]; e < end; ++e) length += numbers[x.columns[e]] >= 0;
    lengths[i] = length;
  }

  product = GramProduct(lengths, static_cast<Index>(sources.size()));
  product.ones = ones;
  Sparse& matrix = product.matrix;
  std::vector<std::vector<Singleton>> found(product.parts());
  team_.run(product.parts(), [&](Index part, int) {
    const auto place = [&](Index i, Index start, Index length, const double* values) {
      Index at = matrix.starts[product.positions[i]];
      for (Index e = 0; e < length; ++e) {
        const Index j = x.columns[start + e];
        if (numbers[j] == kSingleton) {
          found[part].push_back({j, product.positions[i], values[e]});
        } else {
          matrix.columns[at] = numbers[j], matrix.values[at++] = values[e];
        }
      }
    };
    for_rows(x, product.bounds[part], product.bounds[part + 1], team_, place);
  });
  for (const std::vector<Singleton>& each : found)
    singletons.insert(singletons.end(), each.begin(), each.end());
}

void SparseSystem::set_weights(const std::optional<Column>& given) {
  const Index rows = product.matrix.rows();
  Vector read(rows, 1.0);
  if (given) given->read(0, rows, read.data());
  weight_scale = unit_for(*std::max_element(read.begin(), read.end()));
  full_weights.resize(rows);
  for (Index i = 0; i < rows; ++i) full_weights[product.positions[i]] = read[i] * weight_scale;
  counted = rows - std::count(read.begin(), read.end(), 0.0);
  if (counted == 0) throw std::invalid_argument("no row has a positive weight");
}

void SparseSystem::set_alpha(double given) {
  const bool same = alpha == given * weight_scale;
  alpha = given * weight_scale;
  if (measured_ && same) return;
  if (measured_ && singletons.empty()) {
    factored_ = factored_ && factor();
    return;
  }
  Vector eliminated(full_weights.size());
  for (const Singleton& each : singletons) eliminated[each.position] += square(each.value);
  weights = full_weights;
  for (std::size_t i = 0; !singletons.empty() && i < weights.size(); ++i)
    weights[i] /= 1 + weights[i] * eliminated[i] / alpha;
  measure_columns();
  cholesky_.reset();
  measured_ = true, analysed_ = factored_ = false;
}

// Σ term(j, x, w) over each column's stored entries.
template <class Term>
SparseSystem::Vector SparseSystem::column_sums(Term term) const {
  const Sparse& x = product.matrix;
  std::vector<Vector> sums(product.parts());
  team_.run(product.parts(), [&](Index part, int) {
    sums[part].resize(x.cols);
    double* const own = sums[part].data();
    for (Index i = product.bounds[part]; i < product.bounds[part + 1]; ++i) {
      const double w = weights[i];
      for (Index e = x.starts[i]; e < x.starts[i + 1]; ++e)
        own[x.columns[e]] += term(x.columns[e], x.values[e], w);
    }
  });
  for (Index part = 1; part < product.parts(); ++part)
    add_multiple(sums[0].data(), 1.0, sums[part].data(), x.cols);
  return std::move(sums[0]);
}

void SparseSystem::measure_columns() {
  const Index cols = product.matrix.cols;
  total_weight = std::accumulate(weights.begin(), weights.end(), 0.0);
  const Vector stored = column_sums([](Index, double, double w) { return w; });
  means = !fit_intercept ? Vector(cols)
          : product.ones ? stored
                         : column_sums([](Index, double x, double w) { return w * x; });
  for (double& mean : means) mean /= total_weight;
  squares = column_sums([&](Index j, double x, double w) { return w * (x - means[j]) * (x - means[j]); });

  // The means are plain sums, whose own rounding grows with the rows.
  const double spacing = 0x1p-53 * std::sqrt(static_cast<double>(counted)) * 16;
  Vector filled;
  damping.resize(cols);
  for (Index j = 0; j < cols; ++j) {
    const double offset = square(means[j]), zeros = total_weight - stored[j];
    if (zeros > kLeastZeroWeight * total_weight) squares[j] += zeros * offset;
    if (!std::isfinite(squares[j])) throw NotFinite();
    const double raw = squares[j] + offset * total_weight;
    damping[j] = raw > 0 ? kDamping * raw : 1;
    // A column whose squares underflow would pass for a constant one.
    if (stored[j] > 0 && raw < kLeastSquares) {
      if (filled.empty()) filled = column_sums([](Index, double x, double w) { return x != 0 ? w : 0; });
      if (filled[j] > 0)
        throw std::invalid_argument("column " + std::to_string(sources[j]) +
                                    " of the sparse X is too small to square in float64: rescale it");
    }
    if (squares[j] <= total_weight * square(std::max(spacing * std::fabs(means[j]), rounding_[j])))
      squares[j] = 0;
  }
}

GramProduct::Totals<double> SparseSystem::multiply(const Vector& v, double shift, const double* target,
                                                   Vector& out) {
  out.resize(v.size());
  return product.multiply(v.data(), shift, target, weights.data(), out.data(), scratch_, team_);
}

Buffer<double> SparseSystem::leading_gram(Index count) const {
  const Sparse& x = product.matrix;
  const auto leading =
      std::count_if(x.columns.begin(), x.columns.end(), [=](std::int32_t j) { return j < count; });
  if (leading < kLeastLeading * x.rows() || leading > kMostLeading * x.rows()) return {};
  Buffer<double> gram(count * count);
  std::vector<std::int32_t> columns(count + 1);
  Vector values(count + 1);
  for (Index i = 0; i < x.rows(); ++i) {
    if (i % kRowsInRead == 0) team_.poll();
    Index length = 0;
    for (Index e = x.starts[i]; e < x.starts[i + 1]; ++e)
      columns[length] = x.columns[e], values[length] = x.values[e], length += x.columns[e] < count;
    for (Index a = 0; a < length; ++a) {
      double* const row = &gram[columns[a] * count];
      const double factor = weights[i] * values[a];
      for (Index b = 0; b < a; ++b) row[columns[b]] += factor * values[b];
    }
  }
  for (Index i = 0; i < count; ++i) {
    for (Index j = i + 1; j < count; ++j) {
      const double both = gram[i * count + j] + std::exchange(gram[j * count + i], 0.0);
      gram[i * count + j] = squares[i] > 0 && squares[j] > 0 ? both - total_weight * means[i] * means[j] : 0;
    }
    gram[i * count + i] = squares[i];
  }
  return gram;
}

double SparseSystem::gradient(const Vector& v, const double* target, Vector& out) {
  const Index cols = product.matrix.cols;
  const GramProduct::Totals<double> totals = multiply(v, dot(means.data(), v.data(), cols), target, out);
  const double sum = totals.sum, penalty = alpha;
  for (Index j = 0; j < cols; ++j) out[j] += penalty * v[j] - means[j] * sum;
  return totals.squares;
}

SparseSystem::Vector SparseSystem::fitted(const Vector& v) const {
  const double shift = dot(means.data(), v.data(), product.matrix.cols);
  Vector out(weights.size());
  team_.run(product.parts(), [&](Index part, int) {
    for (Index i = product.bounds[part]; i < product.bounds[part + 1]; ++i)
      out[i] = weights[i] > 0 ? product.row(i).dot(v.data()) - shift : 0;
  });
  return out;
}

double SparseSystem::step_nanoseconds() const {
  const Sparse& x = product.matrix;
  return static_cast<double>(2 * x.entries() + 4 * (x.rows() + x.cols));
}

bool SparseSystem::factor_within(double nanoseconds) {
  const Sparse& x = product.matrix;
  nanoseconds = std::min(nanoseconds, kMostOperations);
  if (!analysed_) {
    double pairs = 0;
    for (Index i = 0; i < x.rows(); ++i) pairs += square(static_cast<double>(x.starts[i + 1] - x.starts[i]));
    if (pairs * kPairNanoseconds > nanoseconds) return false;
    analysed_ = true;
    // The Gram matrix of [X, 1] stays sparse, and eliminating its last column centres the rest.
    const Sparse by_columns = transposed(x);
    const auto fill = [&](Index j, RowSum& sum) {
      if (j == x.cols) {
        sum.add(
            fit_intercept ? 0 : j, j + 1, [](Index e) { return static_cast<std::int32_t>(e); },
            [&](Index e) { return (e < j ? means[e] : 1) * total_weight; });
        return;
      }
      for (Index e = by_columns.starts[j]; e < by_columns.starts[j + 1]; ++e)
        sum.add(x, by_columns.columns[e], weights[by_columns.columns[e]] * by_columns.values[e]);
    };
    if (const std::optional<Sparse> gram = build(x.cols + 1, x.cols + 1, kMostGramEntries, fill, team_))
      cholesky_ = std::make_unique<SparseCholesky>(x.cols + 1, gram->starts.data(), gram->columns.data(),
                                                   gram->values.data(), kMostOperations, team_);
  }
  if (!factored_ && cholesky_ && cholesky_->operations() <= nanoseconds) factored_ = factor();
  return factored_;
}

bool SparseSystem::factor() {
  Vector shift = damping;
  for (double& each : shift) each += alpha;
  shift.push_back(0);
  if (!cholesky_->factor(shift.data())) cholesky_.reset();
  return cholesky_ != nullptr;
}

void SparseSystem::solve_factored(Vector& v) const {
  for (std::size_t j = 0; j < v.size(); ++j) v[j] = squares[j] > 0 ? v[j] : 0;
  v.push_back(0);
  cholesky_->solve(v.data(), 1);
  v.pop_back();
  for (std::size_t j = 0; j < v.size(); ++j) v[j] = squares[j] > 0 ? v[j] : 0;
}

}  // namespace fastls
