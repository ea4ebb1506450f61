#include "linear/effects/terms.hpp"

#include "kernels/vectors.hpp"
#include "linear/solve/precision.hpp"

namespace fastls::effects {
namespace {

using simd::Doubles;
constexpr Index kLanes = Doubles::kLanes;
// So many rows of a block fill a third of the first-level cache.
constexpr Index kStretch = 256;
// The parts' tables of sums have at most one row for so many rows of data.
constexpr Index kMostParts = 16, kRowsForLevel = 4;
// What orthogonalising leaves of a slope that the earlier terms span, as a share of its norm.
constexpr double kSlopeNoise = 0x1p-46;

// Σ w value(i) for each level.
template <class Value>
std::vector<double> level_sums(const Term& term, Index rows, const double* weights, Team& team, Value value) {
  std::vector<double> sums(term.levels);
  const std::int32_t* const codes = term.codes;
  for (Index i = 0; i < rows; ++i) sums[codes[i]] += weights ? weights[i] * value(i) : value(i);
  team.poll();
  return sums;
}

// Copies rows of columns to or from a row-major stretch, whose other lanes are then zero.
template <bool kToRows>
void transpose(Columns z, Index rows, Index first, Index count, double* stretch) {
  const Index whole = count / kLanes * kLanes;
  for (Index j = 0; j < z.count; j += kLanes) {
    for (Index i = 0; i < whole; i += kLanes) {
      Doubles square[kLanes];
      FASTLS_UNROLL
      for (Index l = 0; l < kLanes; ++l) {
        square[l] = !kToRows          ? Doubles::load(stretch + (i + l) * kBlock + j)
                    : j + l < z.count ? Doubles::load(z.values + (j + l) * rows + first + i)
                                      : Doubles(0.0);
      }
      simd::transpose(square);
      FASTLS_UNROLL
      for (Index l = 0; l < kLanes; ++l) {
        if (kToRows) square[l].store(stretch + (i + l) * kBlock + j);
        if (!kToRows && j + l < z.count) square[l].store(z.values + (j + l) * rows + first + i);
      }
    }
  }
  for (Index j = 0; j < z.count; ++j) {
    for (Index i = whole; i < count; ++i) {
      double &cell = z.values[j * rows + first + i], &copy = stretch[i * kBlock + j];
      kToRows ? copy = cell : cell = copy;
    }
  }
}

// Calls visit(row of the stretch, code, value, lane) for each vector of the first `width` lanes.
template <class Visit>
void for_vectors(const Term& term, Index first, Index count, Index width, Visit visit) {
  const std::int32_t* const codes = term.codes + first;
  const double* const values = term.values.empty() ? nullptr : term.values.data() + first;
  for (Index j = 0; j < width; j += kLanes) {
    if (values) {
      for (Index i = 0; i < count; ++i) visit(i, Index{codes[i]}, values[i], j);
    } else {
      for (Index i = 0; i < count; ++i) visit(i, Index{codes[i]}, 1.0, j);
    }
  }
}

// Multiplies the rows by their weights, and adds to the totals.
void weigh(double* stretch, Index count, Index width, const double* weights, Passes::Swept& out) {
  for (Index j = 0; j < width; j += kLanes) {
    Doubles total = 0.0, squares = 0.0, largest = Doubles::load(&out.largest[j]);
    for (Index i = 0; i < count; ++i) {
      if (weights && weights[i] == 0) Doubles(0.0).store(stretch + i * kBlock + j);
      const Doubles z = Doubles::load(stretch + i * kBlock + j), weighted = weights ? z * weights[i] : z;
      total += weighted, squares = madd(weighted, z, squares), largest = max(largest, abs(z));
      weighted.store(stretch + i * kBlock + j);
    }
    (Doubles::load(&out.total[j]) + total).store(&out.total[j]);
    (Doubles::load(&out.squares[j]) + squares).store(&out.squares[j]);
    largest.store(&out.largest[j]);
  }
}

FASTLS_INLINE void add_compensated(double* high, double* low, Doubles value) {
  const Twofold<Doubles> sum = two_sum(Doubles::load(high), value);
  sum.hi.store(high);
  (Doubles::load(low) + sum.lo).store(low);
}

}  // namespace

std::vector<double> orthogonalise(const Factor& factor, Term* terms, Index rows, const double* weights,
                                  Team& team) {
  const Index width = factor.width();
  const std::int32_t* const codes = factor.codes;
  std::vector<double> bases(factor.levels * width * width);
  const auto basis = [&](Index level, Index s) { return &bases[(level * width + s) * width]; };
  for (Index s = 0; s < width; ++s) {
    Term& term = terms[s];
    const auto sums = [&](auto value) { return level_sums(term, rows, weights, team, value); };
    for (Index level = 0; level < factor.levels; ++level) basis(level, s)[s] = 1;
    if (s == 0 && factor.constant) {
      term.squares = sums([](Index) { return 1.0; });
      continue;
    }
    const Column& slope = factor.slopes[s - factor.constant];
    term.values.resize(rows);
    double* const u = term.values.data();
    slope.read(0, rows, u);
    const std::vector<double> raw = sums([u](Index i) { return u[i] * u[i]; });
    // Gram-Schmidt is orthogonal to rounding only after a second round. Each pass takes out one term, and
    // sums the products with the next, which in the end is this term itself.
    const auto values_of = [&](Index step) {
      return step == 2 * s ? u : terms[step % s].values.empty() ? nullptr : terms[step % s].values.data();
    };
    term.squares = s == 0 ? raw : sums([u, v = values_of(0)](Index i) { return v ? u[i] * v[i] : u[i]; });
    for (Index step = 0; step < 2 * s; ++step) {
      std::vector<double> shares = std::move(term.squares);
      for (Index level = 0; level < factor.levels; ++level) {
        const double squares = terms[step % s].squares[level];
        shares[level] = squares > 0 ? shares[level] / squares : 0;
        add_multiple(basis(level, s), -shares[level], basis(level, step % s), s);
      }
      term.squares =
          sums([=, share = shares.data(), v = values_of(step), next = values_of(step + 1)](Index i) {
            u[i] -= v ? share[codes[i]] * v[i] : share[codes[i]];
            return next ? u[i] * next[i] : u[i];
          });
    }
    const double noise =
        std::max(kRoundings * Table{rows, 1, {slope}, std::nullopt}.epsilons()[0], kSlopeNoise);
    for (Index level = 0; level < factor.levels; ++level) {
      if (!std::isfinite(raw[level])) throw NotFinite();
      if (term.squares[level] <= noise * noise * raw[level]) term.squares[level] = 0;
    }
    for (Index i = 0; i < rows; ++i) u[i] = term.squares[codes[i]] > 0 ? u[i] : 0;
  }
  return bases;
}

Passes::Passes(const std::vector<Term>& terms, Index rows, Team& team)
    : terms_(terms), rows_(rows), part_rows_(round_up(ceil_div(rows, kMostParts), kStretch)) {
  spans_.resize(ceil_div(rows, part_rows_));
  team.run(static_cast<Index>(spans_.size()), [&](Index part, int) {
    for (const Term& term : terms) {
      std::int32_t lowest = INT32_MAX, highest = 0;
      for (Index i = part * part_rows_, end = std::min(rows, i + part_rows_); i < end; ++i)
        lowest = std::min(lowest, term.codes[i]), highest = std::max(highest, term.codes[i]);
      spans_[part].push_back({lowest, highest + 1 - lowest});
    }
  });
  for (; spans_.size() > 1; part_rows_ *= 2) {
    Index levels = 0;
    for (const std::vector<Span>& part : spans_) {
      for (const Span& span : part) levels += span.count;
    }
    if (levels * kRowsForLevel <= rows) break;
    for (std::size_t part = 0; part < spans_.size(); ++part) {
      for (std::size_t t = 0; t < terms.size(); ++t) {
        const Span a = spans_[part][t], b = part % 2 ? spans_[part / 2][t] : a;
        const Index lowest = std::min(a.lowest, b.lowest);
        spans_[part / 2][t] = {lowest, std::max(a.lowest + a.count, b.lowest + b.count) - lowest};
      }
    }
    spans_.resize((spans_.size() + 1) / 2);
  }
}

Passes::Swept Passes::sweep(Columns z, const Block& effects, const double* weights, Sums wanted, Team& team,
                            const std::function<void(Index, Index)>& fill) const {
  Index parameters = 0;
  for (const Term& term : terms_) parameters += term.levels;
  const bool compensated = wanted == Sums::compensated;
  Swept all{Block(wanted == Sums::none ? 0 : parameters * kBlock)};
  Block all_low(compensated ? all.sums.size() : 0);
  struct alignas(kCacheLine) Part {
    Swept swept;
    Block low, stretch;
  };
  std::vector<Part> parts(team.size());
  // Without sums the parts need no tables, and may be small.
  const Index part_rows = wanted == Sums::none ? kMostParts * kStretch : part_rows_;

  const auto add_part = [&](Index number, int id) {
    Part& part = parts[id];
    Index levels = 0;
    for (std::size_t t = 0; wanted != Sums::none && t < terms_.size(); ++t) levels += spans_[number][t].count;
    part.swept.sums.assign(levels * kBlock, 0), part.low.assign(compensated ? levels * kBlock : 0, 0);
    part.swept.total = part.swept.squares = part.swept.largest = Lanes{};
    part.stretch.resize(kStretch * kBlock);
    double* const stretch = part.stretch.data();
    const Index end = std::min(rows_, (number + 1) * part_rows);
    for (Index first = number * part_rows; first < end; first += kStretch) {
      const Index count = std::min(kStretch, end - first);
      if (first % (kStretch * kStretch) == 0) team.poll();
      if (fill) fill(first, count);
      z.values ? transpose<true>(z, rows_, first, count, stretch)
               : void(std::fill_n(stretch, count * kBlock, 0.0));
      for (std::size_t t = 0; !effects.empty() && t < terms_.size(); ++t) {
        const double* const own = &effects[terms_[t].first * kBlock];
        for_vectors(terms_[t], first, count, z.count, [=](Index i, Index code, double value, Index j) {
          double* const cell = stretch + i * kBlock + j;
          madd(Doubles(-value), Doubles::load(own + code * kBlock + j), Doubles::load(cell)).store(cell);
        });
      }
      if (z.values && !effects.empty()) transpose<false>(z, rows_, first, count, stretch);
      weigh(stretch, count, z.count, weights ? weights + first : nullptr, part.swept);
      double *const high = part.swept.sums.data(), *const low = part.low.data();
      for (Index t = 0, before = 0; before < levels; before += spans_[number][t++].count) {
        const Index offset = before - spans_[number][t].lowest;
        const auto add_exactly = [=](Index i, Index code, double value, Index j) {
          const Index at = (offset + code) * kBlock + j;
          add_compensated(high + at, low + at, Doubles::load(stretch + i * kBlock + j) * value);
        };
        const auto add = [=](Index i, Index code, double value, Index j) {
          double* const cell = high + (offset + code) * kBlock + j;
          madd(Doubles(value), Doubles::load(stretch + i * kBlock + j), Doubles::load(cell)).store(cell);
        };
        compensated ? for_vectors(terms_[t], first, count, z.count, add_exactly)
                    : for_vectors(terms_[t], first, count, z.count, add);
      }
    }
  };
  const auto merge = [&](Index number, int id) {
    const auto& [swept, low, stretch] = parts[id];
    for (Index j = 0; j < z.count; ++j) {
      all.total[j] += swept.total[j], all.squares[j] += swept.squares[j];
      all.largest[j] = std::max(all.largest[j], swept.largest[j]);
    }
    for (std::size_t t = 0, from = 0; from < swept.sums.size(); ++t) {
      const auto [lowest, count] = spans_[number][t];
      const Index to = (terms_[t].first + lowest) * kBlock, size = count * kBlock;
      for (Index e = 0; compensated && e < size; e += kLanes)
        add_compensated(&all.sums[to + e], &all_low[to + e], Doubles::load(&swept.sums[from + e]));
      compensated ? add_multiple(&all_low[to], 1.0, &low[from], size)
                  : add_multiple(&all.sums[to], 1.0, &swept.sums[from], size);
      from += size;
    }
  };
  team.reduce(ceil_div(rows_, part_rows), add_part, merge);
  add_multiple(all.sums.data(), 1.0, all_low.data(), static_cast<Index>(all_low.size()));
  return all;
}

}  // namespace fastls::effects
