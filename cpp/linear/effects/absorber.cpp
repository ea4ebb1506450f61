#include "linear/effects/absorber.hpp"

#include "kernels/vectors.hpp"
#include "linear/effects/schur.hpp"
#include "runtime/memory.hpp"

namespace fastls::effects {
namespace {

using Sums = Passes::Sums;

// What is left of a column that the effects span: rounding, as a share of its norm, and the error of
// iterating, as a multiple of the tolerance.
constexpr double kSweepNoise = 0x1p-46, kIterationNoise = 200;
// A column that keeps less than this share of its squares is swept again, to keep the digits of what is left.
constexpr double kCancelled = 1e-6;
// Below these squares, those of a column's rounding would underflow.
constexpr double kLeastSquares = 1e-270;
// Past this ratio of the mean weight to the least, a small weighted error says too little about light rows.
constexpr double kUneven = 1e4;
// Refinement on the rows ends after so many steps that do not halve its change. By then that must be below
// the next figure, as a share of the largest value.
constexpr int kPatience = 100;
constexpr double kAcceptable = 1e-7;

Lanes lane_products(const Block& a, const Block& b) {
  Lanes sums{};
  for (std::size_t e = 0; e < a.size(); e += kBlock) {
    for (Index j = 0; j < kBlock; ++j) sums[j] += a[e + j] * b[e + j];
  }
  return sums;
}

void add(Block& total, const Block& step) {
  if (total.empty()) total.resize(step.size());
  add_multiple(total.data(), 1.0, step.data(), static_cast<Index>(step.size()));
}

[[noreturn]] void refuse_unconverged() {
  throw std::invalid_argument(
      "the absorbed effects did not converge: few rows connect their levels, or the weights are too uneven, "
      "and they are too many to solve directly. Merge rare levels, absorb fewer factors, or trim the "
      "weights");
}

}  // namespace

struct Absorber::State {
  std::vector<Factor> factors;
  Index rows = 0, eliminated = 0, parameters = 0;
  Index carrier = -1;  // The factor whose constants take the columns' shifts, if any has constants.
  std::vector<Term> terms;
  std::vector<Index> first_terms;  // Of each factor.
  std::optional<Passes> passes;

  // What depends on the weights.
  const double* weights = nullptr;
  double total_weight = 0;
  Index heaviest = 0;
  bool uneven = false;
  std::vector<std::vector<double>> bases;
  std::optional<SortedRows> sorted;
  std::optional<Schur> schur;

  void remove_block(const Table& columns, Index first, Columns z, double tolerance, const Removed* start,
                    Removed& out, Team& team);
  Passes::Swept refine(Columns z, Block& effects, Team& team);
  Block to_terms(const Removed& start, Index first, Index count, const Lanes& shifts) const;
  void from_terms(const Block& effects, Index first, Index count, const Lanes& shifts, Removed& out) const;
};

Absorber::Absorber(std::vector<Factor> factors, Index rows, Team& team) : state_(std::make_unique<State>()) {
  State& s = *state_;
  s.factors = std::move(factors), s.rows = rows;
  const auto count = static_cast<Index>(s.factors.size());
  const auto size = [&](Index f) { return s.factors[f].levels * s.factors[f].width(); };
  std::vector<Index> order = indices_below(count);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return size(a) > size(b); });
  s.eliminated = order[0];
  Index terms = 0;
  for (const Index f : order) s.parameters += size(f), terms += s.factors[f].width();
  if (rows >= INT32_MAX || s.parameters >= INT32_MAX)
    throw std::invalid_argument("absorbed effects take under 2**31 rows and levels");
  require_memory(32.0 * static_cast<double>(rows) * static_cast<double>(terms) +
                     400.0 * static_cast<double>(s.parameters),
                 "the absorbed effects");
  s.first_terms.resize(count), s.bases.resize(count);
  Index first = s.parameters - size(s.eliminated);
  for (const Index f : order) {
    const Factor& factor = s.factors[f];
    s.first_terms[f] = static_cast<Index>(s.terms.size());
    for (Index t = 0; t < factor.width(); ++t, first = (first + factor.levels) % s.parameters)
      s.terms.push_back({factor.codes, f, factor.levels, first, {}, {}});
    if (factor.constant && s.carrier < 0) s.carrier = f;
  }
  s.passes.emplace(s.terms, rows, team);
}

Absorber::~Absorber() = default;

void Absorber::set_weights(const double* weights, Team& team) {
  State& s = *state_;
  s.schur.reset();
  s.weights = weights, s.total_weight = static_cast<double>(s.rows), s.heaviest = 0, s.uneven = false;
  if (weights) {
    double total = 0, most = 0, least = std::numeric_limits<double>::infinity();
    Index positive = 0;
    for (Index i = 0; i < s.rows; ++i) {
      total += weights[i];
      if (weights[i] > most) most = weights[s.heaviest = i];
      if (weights[i] > 0) ++positive, least = std::min(least, weights[i]);
    }
    if (!(total > 0 && std::isfinite(total)))
      throw std::invalid_argument("the weights must have a positive, finite sum");
    s.total_weight = total, s.uneven = total / static_cast<double>(positive) > kUneven * least;
  }
  team.run(static_cast<Index>(s.factors.size()), [&](Index f, int) {
    s.bases[f] = orthogonalise(s.factors[f], &s.terms[s.first_terms[f]], s.rows, weights, team);
  });
  if (s.factors.size() > 1) s.sorted.emplace(s.terms, s.factors[s.eliminated].width(), s.rows, weights, team);
  s.schur.emplace(s.terms, s.sorted ? &*s.sorted : nullptr);
}

Removed Absorber::remove(const Table& columns, double* out, Team& team, double tolerance,
                         const Removed* start) {
  State& s = *state_;
  if (!s.schur) throw std::invalid_argument("the absorber has no weights");
  const Index m = columns.cols;
  require_memory(8.0 * static_cast<double>(s.parameters) * static_cast<double>(m), "the absorbed effects");
  Removed removed{{}, std::vector<double>(m), std::vector<double>(m), columns.epsilons()};
  for (const Factor& factor : s.factors) removed.effects.emplace_back(factor.levels * factor.width() * m);
  for (Index first = 0; first < m; first += kBlock)
    s.remove_block(columns, first, {out + first * s.rows, std::min(kBlock, m - first)}, tolerance, start,
                   removed, team);
  return removed;
}

void Absorber::State::remove_block(const Table& columns, Index first, Columns z, double tolerance,
                                   const Removed* start, Removed& out, Team& team) {
  // Each column is shifted by its value in the heaviest row, and so keeps the digits of its spread.
  Lanes shifts{};
  for (Index j = 0; j < z.count && carrier >= 0; ++j) {
    if (!std::isfinite(shifts[j] = columns.columns[first + j][heaviest])) throw NotFinite();
  }
  const auto read = [&](Index row, Index count) {
    for (Index j = 0; j < z.count; ++j)
      columns.columns[first + j].read_less(shifts[j], row, count, z.values + j * rows + row);
  };
  const bool exacting = tolerance <= kTolerance, several = factors.size() > 1;
  const bool warm = start && several;
  Passes::Swept swept = passes->sweep(z, {}, weights, warm ? Sums::none : Sums::rounded, team, read);
  Lanes squares{}, raw{}, enough{};
  for (Index j = 0; j < z.count; ++j) {
    if (!std::isfinite(swept.squares[j])) throw NotFinite();
    if (swept.largest[j] > 0 && swept.squares[j] < kLeastSquares)
      throw std::invalid_argument(
          "the sums of squares underflow float64: bring X, y and the weights to less extreme units");
    const double mean = carrier >= 0 ? swept.total[j] / total_weight : 0;
    squares[j] = std::max(swept.squares[j] - swept.total[j] * mean, 0.0);
    raw[j] = std::hypot(std::sqrt(squares[j]), std::sqrt(total_weight) * (shifts[j] + mean));
  }
  Block effects;
  if (warm)
    swept =
        passes->sweep(z, effects = to_terms(*start, first, z.count, shifts), weights, Sums::rounded, team);

  // The squares that the tolerance was a share of, in the last round.
  Lanes measure = squares;
  for (bool again = false;; again = true) {
    for (Index j = 0; j < z.count; ++j)
      enough[j] = std::max(square(tolerance) * measure[j], square(0x1p-52) * squares[j]);
    if ((uneven && exacting && several) || !schur->solve(swept.sums, z.count, enough, team)) {
      swept = refine(z, effects, team);
      break;
    }
    Block step = std::move(swept.sums);
    swept = passes->sweep(z, step, weights, Sums::none, team);
    effects.empty() ? void(effects = std::move(step)) : add(effects, step);
    bool cancelled = false;
    for (Index j = 0; j < z.count; ++j) cancelled |= swept.squares[j] < kCancelled * squares[j];
    if (again || !exacting || !cancelled) break;
    measure = swept.squares;
    swept = passes->sweep(z, {}, weights, Sums::rounded, team);
  }

  from_terms(effects, first, z.count, shifts, out);
  for (Index j = 0; j < z.count; ++j) {
    double& rounding = out.rounding[first + j];
    const double iterated = several ? kIterationNoise * tolerance * std::sqrt(measure[j]) : 0;
    const double noise = std::max({rounding * raw[j], kSweepNoise * std::sqrt(squares[j]), iterated});
    rounding = swept.squares[j] > noise * noise ? noise / std::sqrt(swept.squares[j]) : 1;
    out.squares[first + j] = squares[j], out.squares_left[first + j] = swept.squares[j];
  }
}

// Flexible conjugate gradients on the rows themselves. S has lost the light rows' digits, so it serves only
// as the preconditioner: the gradient comes from compensated sums, and the change is measured without
// weights.
Passes::Swept Absorber::State::refine(Columns z, Block& effects, Team& team) {
  Passes::Swept swept = passes->sweep(z, {}, weights, Sums::compensated, team);
  const Lanes scale = swept.largest;
  Block direction(swept.sums.size()), last_gradient = direction;
  effects.resize(direction.size());
  Lanes last_size{};
  double best = std::numeric_limits<double>::infinity();
  for (int waited = 0;; ++waited) {
    Block step = swept.sums;
    if (!schur->precondition(step, z.count, team)) refuse_unconverged();
    const Lanes size = lane_products(swept.sums, step), overlap = lane_products(last_gradient, step);
    Lanes carry{}, length{};
    for (Index j = 0; j < z.count; ++j)
      carry[j] = last_size[j] > 0 ? std::max(size[j] - overlap[j], 0.0) / last_size[j] : 0;
    for (std::size_t e = 0; e < step.size(); ++e) direction[e] = step[e] + carry[e % kBlock] * direction[e];
    const Passes::Swept image = passes->sweep({nullptr, z.count}, direction, weights, Sums::none, team);
    const Lanes slope = lane_products(swept.sums, direction);
    double change = 0;
    for (Index j = 0; j < z.count; ++j) {
      // A direction that changes next to nothing is mostly null, and its own length would be noise.
      const bool moving = image.largest[j] > kTolerance * scale[j] && image.squares[j] > 0;
      length[j] = moving ? slope[j] / image.squares[j] : 1;
      last_size[j] = moving ? size[j] : 0;
      if (moving) change = std::max(change, image.largest[j] / scale[j]);
    }
    for (std::size_t e = 0; e < step.size(); ++e) step[e] = length[e % kBlock] * direction[e];
    add(effects, step);
    last_gradient = std::move(swept.sums);
    swept = passes->sweep(z, step, weights, Sums::compensated, team);
    if (change < best / 2) best = change, waited = 0;
    if (change == 0 || (waited >= kPatience && change <= kAcceptable)) return swept;
    if (waited >= 2 * kPatience) refuse_unconverged();
  }
}

// A level's terms are u = B [1, slopes], for its unit lower triangular basis B. So parameters a of the terms
// are Bᵀa of the slopes.
void Absorber::State::from_terms(const Block& effects, Index first, Index count, const Lanes& shifts,
                                 Removed& out) const {
  const auto m = static_cast<Index>(out.squares.size());
  for (Index f = 0; f < static_cast<Index>(factors.size()); ++f) {
    const Index width = factors[f].width();
    for (Index s = 0; s < width; ++s) {
      const Term& term = terms[first_terms[f] + s];
      for (Index level = 0; level < term.levels; ++level) {
        if (term.squares[level] == 0) continue;
        double* const cells = &out.effects[f][level * width * m + first];
        for (Index k = 0; k <= s; ++k)
          add_multiple(cells + k * m, bases[f][(level * width + s) * width + k],
                       &effects[(term.first + level) * kBlock], count);
        if (f == carrier && s == 0) add_multiple(cells, 1.0, shifts.data(), count);
      }
    }
  }
}

Block Absorber::State::to_terms(const Removed& start, Index first, Index count, const Lanes& shifts) const {
  const auto m = static_cast<Index>(start.squares.size());
  Block effects(parameters * kBlock);
  for (Index f = 0; f < static_cast<Index>(factors.size()); ++f) {
    const Index width = factors[f].width();
    const Term* const own = &terms[first_terms[f]];
    for (Index level = 0; level < own->levels; ++level) {
      for (Index s = width - 1; s >= 0; --s) {
        double* const cells = &effects[(own[s].first + level) * kBlock];
        if (own[s].squares[level] == 0) continue;
        std::copy_n(&start.effects[f][(level * width + s) * m + first], count, cells);
        if (f == carrier && s == 0) add_multiple(cells, -1.0, shifts.data(), count);
        for (Index k = s + 1; k < width; ++k)
          add_multiple(cells, -bases[f][(level * width + k) * width + s],
                       &effects[(own[k].first + level) * kBlock], count);
      }
    }
  }
  return effects;
}

std::vector<double> Absorber::level_squares(Index factor) const {
  const Index width = state_->factors[factor].width(), levels = state_->factors[factor].levels;
  std::vector<double> squares(levels * width);
  for (Index s = 0; s < width; ++s) {
    const Term& term = state_->terms[state_->first_terms[factor] + s];
    for (Index level = 0; level < levels; ++level) squares[level * width + s] = term.squares[level];
  }
  return squares;
}

std::vector<double> Absorber::level_bases(Index factor) const { return state_->bases[factor]; }

Table side_by_side(const std::vector<Table>& tables, double* out, Team& team) {
  const Index rows = tables[0].rows;
  Table all{rows, 0, {}, std::nullopt};
  for (const Table& table : tables) {
    const std::vector<double> rounding = table.epsilons();
    double* const place = out + all.cols * rows;
    const Table dense = table.sparse ? view_matrix(place, rows, table.cols, 1, rows) : table;
    if (const std::optional<SparseRows>& x = table.sparse) {
      team.run(table.cols, [&](Index j, int) { std::fill_n(place + j * rows, rows, 0.0); });
      for (Index i = 0; i < rows; ++i) {
        if (i % 4096 == 0) team.poll();
        for (Index e = x->starts[i]; e < x->starts[i + 1]; ++e)
          place[x->columns[e] * rows + i] = x->values[e];
      }
    }
    all.columns.insert(all.columns.end(), dense.columns.begin(), dense.columns.end());
    all.rounding.insert(all.rounding.end(), rounding.begin(), rounding.end());
    all.cols += table.cols;
  }
  return all;
}

}  // namespace fastls::effects
