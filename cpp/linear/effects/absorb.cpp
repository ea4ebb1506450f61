#include "linear/effects/absorb.hpp"

#include <numeric>

#include "kernels/vectors.hpp"
#include "linear/effects/schur.hpp"

namespace fastls::effects {
namespace {

// What is left of a column that the effects span, as a share of its norm: after one exact sweep, and after
// iterations. A direction under twice that counts as absent.
constexpr double kSweepNoise = 0x1p-48, kIterationNoise = 2e-9;
constexpr Index kValuesInTask = 1 << 15, kRowsInTask = 8192;

// Dropping a row may leave another alone, so each level keeps the exclusive or of its rows: that of one row.
void drop_singletons(const std::vector<Levels>& factors, std::vector<std::uint8_t>& kept) {
  struct Level {
    std::uint32_t count = 0, rows = 0;
  };
  std::vector<std::vector<Level>> all;
  std::vector<std::uint32_t> alone;
  for (const auto& [codes, count] : factors) {
    std::vector<Level>& levels = all.emplace_back(count);
    for (std::uint32_t i = 0; i < kept.size(); ++i)
      levels[codes[i]].count += kept[i], levels[codes[i]].rows ^= i * kept[i];
    for (const Level& level : levels) {
      if (level.count == 1) alone.push_back(level.rows);
    }
  }
  while (!alone.empty()) {
    const std::uint32_t row = alone.back();
    alone.pop_back();
    if (!std::exchange(kept[row], 0)) continue;
    for (std::size_t f = 0; f < factors.size(); ++f) {
      Level& level = all[f][factors[f].codes[row]];
      level.rows ^= row;
      if (--level.count == 1) alone.push_back(level.rows);
    }
  }
}

class Absorber {
 public:
  Absorber(const Rows& rows, const std::vector<Levels>& factors, Absorbed& out, Team& team)
      : out_(out), team_(team), m_(rows.x.cols + rows.y.cols) {
    const Index n = rows.count();
    out.kept.assign(n, 1);
    std::vector<double> weights(rows.weights ? n : 0);
    if (rows.weights) rows.weights->read(0, n, weights.data());
    for (std::size_t i = 0; i < weights.size(); ++i) out.kept[i] = weights[i] > 0;
    drop_singletons(factors, out.kept);
    n_ = out.rows = std::count(out.kept.begin(), out.kept.end(), 1);
    if (n_ == 0)
      throw std::invalid_argument(
          "there is nothing to fit: every row is alone in a level of the absorbed effects");
    if (rows.weights) weights_ = kept_of(weights.data());
    for (const auto& [codes, levels] : factors) {
      Factor& factor =
          factors_.emplace_back(Factor{n_ < n ? codes_.emplace_back(kept_of(codes)).data() : codes, levels, 0,
                                       std::vector<double>(levels)});
      for (Index i = 0; i < n_; ++i) factor.weights[factor.codes[i]] += weight(i);
      out.weights.push_back(factor.weights);
      out.effects.emplace_back(levels * m_);
    }
  }

  void run(const Rows& rows) {
    const auto fewer = [](const Factor& a, const Factor& b) { return a.levels < b.levels; };
    largest_ = std::max_element(factors_.begin(), factors_.end(), fewer) - factors_.begin();
    const Factor& largest = factors_[largest_];
    index_.emplace(largest.codes, n_, largest.levels, team_);
    std::vector<Factor> others;
    Index levels = 0;
    for (Index f = 0; f < static_cast<Index>(factors_.size()); ++f) {
      if (f == largest_) continue;
      factors_[f].first = std::exchange(levels, levels + factors_[f].levels);
      others.push_back(factors_[f]);
    }
    // The matrices come first, so that their scratch space is free before the copy is made.
    std::optional<Schur> schur;
    if (!others.empty())
      schur.emplace(largest, *index_, others, weights_.empty() ? nullptr : weights_.data(), n_, team_);
    read(rows);
    sweep(false);
    for (Index first = 0; schur && first < m_; first += kBlock) solve(*schur, first, levels);
    schur.reset();
    if (!others.empty()) sweep(true);
    index_.reset();
    centre();
  }

  // The demeaned rows, with the noise that their rank must be judged by.
  Rows demeaned(const Rows& rows) const {
    const Index p = rows.x.cols;
    Rows left{view_matrix(row(0), n_, p, m_), view_matrix(row(0) + p, n_, m_ - p, m_), std::nullopt};
    if (!weights_.empty()) left.weights = view_matrix(weights_.data(), n_, 1, 1).columns[0];
    const std::vector<double> squares = column_sums([](double z) { return z * z; });
    left.x.rounding = rows.x.epsilons();
    const double share = factors_.size() > 1 ? std::max(kIterationNoise, 10 * out_.unconverged) : kSweepNoise;
    for (Index j = 0; j < p; ++j) {
      const double raw = std::sqrt(out_.squares[j] + total_ * square(out_.means[j]));
      const double noise = std::max(left.x.rounding[j] * raw, share * std::sqrt(out_.squares[j]));
      left.x.rounding[j] = squares[j] > noise * noise ? noise / std::sqrt(squares[j]) : 1;
    }
    return left;
  }

 private:
  double weight(Index i) const { return weights_.empty() ? 1 : weights_[i]; }
  double* row(Index i) const { return &out_.values[i * m_]; }

  template <class T>
  std::vector<T> kept_of(const T* values) const {
    std::vector<T> kept;
    kept.reserve(n_);
    for (std::size_t i = 0; i < out_.kept.size(); ++i) {
      if (out_.kept[i]) kept.push_back(values[i]);
    }
    return kept;
  }

  // Σ w term(z) for each column.
  template <class Term>
  std::vector<double> column_sums(Term term) const {
    std::vector<double> total(m_);
    std::vector<Buffer<double>> parts(team_.size());
    team_.reduce(
        ceil_div(n_, kRowsInTask),
        [&](Index task, int id) {
          parts[id].assign(m_, 0);
          double* __restrict const part = parts[id].data();
          for (Index i = task * kRowsInTask; i < std::min(n_, (task + 1) * kRowsInTask); ++i) {
            const double *const z = row(i), w = weight(i);
            for (Index j = 0; j < m_; ++j) part[j] += w * term(z[j]);
          }
        },
        [&](Index, int id) { add_multiple(total.data(), 1.0, parts[id].data(), m_); });
    return total;
  }

  // Each column is shifted by its value in the heaviest row, and so keeps the digits of its spread.
  void read(const Rows& rows) {
    const Index n = rows.count(), p = rows.x.cols, step = ceil_div(kValuesInTask, m_);
    out_.values.reset(new double[n_ * m_]);
    prefer_huge_pages(row(0), n_ * m_ * sizeof(double));
    Index anchor = -1;
    for (Index skipped = std::max_element(weights_.begin(), weights_.end()) - weights_.begin(); skipped >= 0;)
      skipped -= out_.kept[++anchor];
    std::vector<double>& shift = out_.means;
    shift.resize(m_);
    rows.x.read(anchor, 1, shift.data(), m_);
    rows.y.read(anchor, 1, &shift[p], m_);
    std::vector<Index> places{0};
    for (Index first = 0; first < n; first += step)
      places.push_back(places.back() +
                       std::count(&out_.kept[first], &out_.kept[first] + std::min(step, n - first), 1));
    std::vector<Buffer<double>> blocks(team_.size());
    team_.run(ceil_div(n, step), [&](Index task, int id) {
      const Index first = task * step, count = std::min(step, n - first);
      blocks[id].resize(step * m_);
      double* const block = blocks[id].data();
      if (rows.x.sparse) {
        rows.x.read(first, count, block, m_);
        for (Index i = 0; i < count; ++i) add_multiple(block + i * m_, -1.0, shift.data(), p);
      }
      for (Index j = rows.x.sparse ? p : 0; j < m_; ++j)
        (j < p ? rows.x.columns[j] : rows.y.columns[j - p])
            .read_less(std::isfinite(shift[j]) ? shift[j] : 0, first, count, block + j, m_);
      Index finite = 0;
      for (Index e = 0; e < count * m_; ++e) finite += block[e] - block[e] == 0;
      if (finite < count * m_) throw NotFinite();
      if (n_ == n) return void(std::copy_n(block, count * m_, row(first)));
      for (Index i = 0, place = places[task]; i < count; ++i) {
        if (out_.kept[first + i]) std::copy_n(block + i * m_, m_, row(place++));
      }
    });
    total_ = std::accumulate(factors_[0].weights.begin(), factors_[0].weights.end(), 0.0);
    const std::vector<double> sums = column_sums([](double z) { return z; });
    out_.squares = column_sums([](double z) { return z * z; });
    for (Index j = 0; j < m_; ++j) {
      if (!std::isfinite(out_.squares[j])) throw NotFinite();
      out_.squares[j] = std::max(out_.squares[j] - sums[j] * (sums[j] / total_), 0.0);
    }
  }

  // Takes from each row the other factors' effects, if asked, and then its mean in the largest factor.
  void sweep(bool with_others) {
    const Factor& largest = factors_[largest_];
    const Index step = ceil_div(largest.levels * kRowsInTask, n_);
    team_.run(ceil_div(largest.levels, step), [&](Index task, int) {
      Buffer<double> mean(m_);
      for (Index g = task * step; g < std::min(largest.levels, (task + 1) * step); ++g) {
        const RowList rows = (*index_)[g];
        std::fill(mean.begin(), mean.end(), 0.0);
        for (Index e = 0; e < rows.count; ++e) {
          const Index i = rows[e];
          for (Index f = 0; with_others && f < static_cast<Index>(factors_.size()); ++f) {
            if (f != largest_) add_multiple(row(i), -1.0, &out_.effects[f][factors_[f].codes[i] * m_], m_);
          }
          add_multiple(mean.data(), weight(i), row(i), m_);
        }
        if (rows.count == 0) continue;
        for (double& each : mean) each /= largest.weights[g];
        for (Index e = 0; e < rows.count; ++e) add_multiple(row(rows[e]), -1.0, mean.data(), m_);
        add_multiple(&out_.effects[largest_][g * m_], 1.0, mean.data(), m_);
      }
    });
  }

  // The other factors' effects on a block of columns.
  void solve(Schur& schur, Index first, Index levels) {
    const Index width = std::min(kBlock, m_ - first), count = static_cast<Index>(factors_.size());
    Buffer<double> block(levels * kBlock);
    team_.run(count, [&](Index f, int) {
      for (Index i = 0; i < n_ && f != largest_; ++i)
        add_multiple(&block[(factors_[f].first + factors_[f].codes[i]) * kBlock], weight(i), row(i) + first,
                     width);
    });
    double squares[kBlock] = {};
    std::copy_n(&out_.squares[first], width, squares);
    const double left = schur.solve(block.data(), squares);
    if (!(left <= Schur::kTolerance)) out_.unconverged = std::max(out_.unconverged, left);
    for (Index f = 0; f < count; ++f) {
      for (Index a = 0; a < factors_[f].levels && f != largest_; ++a)
        std::copy_n(&block[(factors_[f].first + a) * kBlock], width, &out_.effects[f][a * m_ + first]);
    }
  }

  void centre() {
    for (std::size_t f = 0; f < factors_.size(); ++f) {
      const std::vector<double>& weights = factors_[f].weights;
      std::vector<double> mean(m_);
      for (Index a = 0; a < factors_[f].levels; ++a)
        add_multiple(mean.data(), weights[a] / total_, &out_.effects[f][a * m_], m_);
      for (Index a = 0; a < factors_[f].levels; ++a)
        add_multiple(&out_.effects[f][a * m_], -1.0, mean.data(), m_);
      add_multiple(out_.means.data(), 1.0, mean.data(), m_);
    }
  }

  Absorbed& out_;
  Team& team_;
  Index m_, n_ = 0, largest_ = 0;
  double total_ = 0;
  std::vector<double> weights_;
  std::vector<std::vector<std::int32_t>> codes_;
  std::vector<Factor> factors_;
  std::optional<GroupIndex> index_;
};

}  // namespace

Absorbed absorb(const Rows& rows, const std::vector<Levels>& factors) {
  const auto n = static_cast<double>(rows.count()), m = static_cast<double>(rows.width());
  double levels = 0;
  for (const Levels& factor : factors) levels += static_cast<double>(factor.levels);
  if (n >= 0x1p32 || levels >= 0x1p31)
    throw std::invalid_argument("absorbed effects take under 2³² rows and 2³¹ levels");
  require_memory(8 * (n + levels) * m + 28 * n * static_cast<double>(factors.size()),
                 "the rows less their effects");
  Absorbed out;
  Team team(5 * n * m);
  Absorber absorber(rows, factors, out, team);
  absorber.run(rows);
  const Rows left = absorber.demeaned(rows);
  out.fit = fit(left, std::vector<double>(rows.y.cols, 0), false);
  return out;
}

}  // namespace fastls::effects
