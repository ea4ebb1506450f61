#include "linear/effects/sorted_rows.hpp"

#include "kernels/vectors.hpp"

namespace fastls::effects {
namespace {

using simd::Doubles;
// The parts' images have at most one row for so many rows of data.
constexpr Index kMostParts = 16, kRowsForImage = 16;
constexpr Index kRowsInPoll = 1 << 18;

bool has_values(const Term& term) { return !term.values.empty(); }

}  // namespace

SortedRows::SortedRows(const std::vector<Term>& terms, Index eliminated, Index rows, const double* weights,
                       Team& team)
    : terms_(terms),
      eliminated_(eliminated),
      others_(static_cast<Index>(terms.size()) - eliminated),
      size_(terms[0].first),
      starts_(terms[0].levels + 1) {
  const std::int32_t* const codes = terms[0].codes;
  Index uneven = 0;
  for (Index i = 0; weights && i < rows; ++i) uneven += (weights[i] != 0) & (weights[i] != 1);
  if (uneven == 0 && !has_values(terms[0])) {
    for (Index g = 0; g < terms[0].levels; ++g) starts_[g + 1] = static_cast<Index>(terms[0].squares[g]);
  } else {
    for (Index i = 0; i < rows; ++i) starts_[codes[i] + 1] += !weights || weights[i] != 0;
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  rows_ = starts_.back();

  // A stable counting sort, which calls copy(row, place).
  const auto sort = [&](auto copy) {
    std::vector<Index> next = starts_;
    for (Index first = 0; first < rows; first += kRowsInPoll) {
      team.poll();
      for (Index i = first, end = std::min(rows, first + kRowsInPoll); i < end; ++i) {
        // The bound holds unless another thread writes to the caller's weights.
        if ((!weights || weights[i] != 0) && next[codes[i]] < rows_) copy(i, next[codes[i]]++);
      }
    }
  };
  const auto sort_values = [&](const double* values, double* out, Index stride) {
    sort([=](Index i, Index place) { out[place * stride] = values[i]; });
  };
  const auto sort_slopes = [&](const Term* first, Index count, Buffer<double>& out) {
    if (std::none_of(first, first + count, has_values)) return;
    out.assign(rows_ * count, 1);
    for (Index t = 0; t < count; ++t) {
      if (has_values(first[t])) sort_values(first[t].values.data(), out.data() + t, count);
    }
  };
  // A constant among the eliminated terms comes first, and needs no values.
  const Term *const slopes = terms.data() + !has_values(terms[0]), *const others = terms.data() + eliminated;
  team.run(4, [&](Index task, int) {
    if (task == 0) columns_.resize(rows_ * others_);
    for (Index t = 0; task == 0 && t < others_; ++t) {
      sort([out = columns_.data() + t, stride = others_, first = others[t].first, own = others[t].codes](
               Index i, Index place) { out[place * stride] = static_cast<std::int32_t>(first + own[i]); });
    }
    if (task == 1 && uneven > 0) weights_.resize(rows_), sort_values(weights, weights_.data(), 1);
    if (task == 2) sort_slopes(slopes, others - slopes, own_values_);
    if (task == 3) sort_slopes(others, others_, values_);
  });

  Index parts = kMostParts;
  while (parts > 1 && parts * size_ * kRowsForImage > rows_) parts /= 2;
  for (Index part = 0; part < parts; ++part)
    parts_.push_back(std::lower_bound(starts_.begin(), starts_.end(), part * rows_ / parts) -
                     starts_.begin());
  parts_.push_back(terms[0].levels);
}

// One vector of lanes. Unless kOthers is zero, the other terms are that many constants, and the eliminated
// ones a constant and kSlopes slopes, of which there is at most one.
template <int kOthers, int kSlopes>
void SortedRows::eliminate_levels(Index first, Index end, const double* x, const double* sides, double* image,
                                  double* solved) const {
  const Index others = kOthers ? kOthers : others_, levels = terms_[0].levels;
  const Index constants = kOthers ? 1 : !has_values(terms_[0]),
              slopes = kOthers ? kSlopes : eliminated_ - constants;
  const std::int32_t* const columns = columns_.data();
  const double *const weights = weights_.empty() ? nullptr : weights_.data(), *const own_values =
                                                                                  own_values_.data();
  const double* const values = kOthers || values_.empty() ? nullptr : values_.data();
  const auto fitted = [=](Index i) FASTLS_INLINE_LAMBDA {
    Doubles sum = Doubles::load(x + columns[i * others] * kBlock);
    if (values) sum *= values[i * others];
    for (Index t = 1; t < others; ++t) {
      const Doubles term = Doubles::load(x + columns[i * others + t] * kBlock);
      sum = values ? madd(Doubles(values[i * others + t]), term, sum) : sum + term;
    }
    return sum;
  };
  Buffer<double> later(slopes * Doubles::kLanes);
  for (Index g = first; g < end; ++g) {
    const Index begin = starts_[g], stop = starts_[g + 1];
    // The constant and the first slope stay in registers. Each first holds its sum, and then its effect.
    Doubles constant = 0.0, slope = 0.0;
    const auto later_slope = [&](Index s) { return later.data() + s * Doubles::kLanes; };
    for (Index s = 1; s < slopes; ++s) Doubles(0.0).store(later_slope(s));
    for (Index i = begin; i < stop; ++i) {
      const Doubles value = weights ? fitted(i) * weights[i] : fitted(i);
      constant += value;
      if (slopes > 0) slope = madd(Doubles(own_values[i * slopes]), value, slope);
      for (Index s = 1; s < slopes; ++s)
        madd(Doubles(own_values[i * slopes + s]), value, Doubles::load(later_slope(s))).store(later_slope(s));
    }
    const auto solve = [&](Index term, Doubles sum) FASTLS_INLINE_LAMBDA {
      const Index at = (term * levels + g) * kBlock;
      const double squares = terms_[term].squares[g];
      const Doubles effect =
          ((sides ? Doubles::load(sides + at) : Doubles(0.0)) - sum) * (squares > 0 ? 1 / squares : 0);
      if (solved) effect.store(solved + at);
      return effect;
    };
    constant = constants ? solve(0, constant) : Doubles(0.0);
    if (slopes > 0) slope = solve(constants, slope);
    for (Index s = 1; s < slopes; ++s)
      solve(constants + s, Doubles::load(later_slope(s))).store(later_slope(s));
    for (Index i = begin; image && i < stop; ++i) {
      Doubles value = fitted(i) + constant;
      if (slopes > 0) value = madd(Doubles(own_values[i * slopes]), slope, value);
      for (Index s = 1; s < slopes; ++s)
        value = madd(Doubles(own_values[i * slopes + s]), Doubles::load(later_slope(s)), value);
      if (weights) value *= weights[i];
      for (Index t = 0; t < others; ++t) {
        double* const cell = image + columns[i * others + t] * kBlock;
        (Doubles::load(cell) + (values ? value * values[i * others + t] : value)).store(cell);
      }
    }
  }
}

void SortedRows::eliminate(const double* x, const double* sides, double* image, double* solved, Index width,
                           Team& team) {
  const Index parts = static_cast<Index>(parts_.size()) - 1, size = size_ * kBlock;
  auto kernel = &SortedRows::eliminate_levels<0, 0>;
  if (values_.empty() && !has_values(terms_[0]) && others_ <= 2) {
    if (eliminated_ == 1)
      kernel = others_ == 1 ? &SortedRows::eliminate_levels<1, 0> : &SortedRows::eliminate_levels<2, 0>;
    if (eliminated_ == 2)
      kernel = others_ == 1 ? &SortedRows::eliminate_levels<1, 1> : &SortedRows::eliminate_levels<2, 1>;
  }
  images_.resize((parts - 1) * size);
  team.run(parts, [&](Index part, int) {
    double* const own = part == 0 || !image ? image : &images_[(part - 1) * size];
    if (own) std::fill_n(own, size, 0.0);
    const Index step = ceil_div(kRowsInPoll * terms_[0].levels, rows_ + 1);
    for (Index g = parts_[part]; g < parts_[part + 1]; g += step) {
      team.poll();
      for (Index j = 0; j < width; j += Doubles::kLanes) {
        (this->*kernel)(g, std::min(g + step, parts_[part + 1]), x + j, sides ? sides + j : sides,
                        own ? own + j : own, solved ? solved + j : solved);
      }
    }
  });
  for (Index part = 1; image && part < parts; ++part)
    add_multiple(image, 1.0, &images_[(part - 1) * size], size);
}

void SortedRows::add_row(Index row, double factor, RowSum& sum) const {
  const std::int32_t* const columns = columns_.data();
  const double* const values = values_.empty() ? nullptr : values_.data();
  sum.add(
      row * others_, (row + 1) * others_, [=](Index e) { return columns[e]; },
      [=](Index e) { return values ? factor * values[e] : factor; });
}

Sparse SortedRows::shared(Team& team) const {
  const Index levels = terms_[0].levels, constants = !has_values(terms_[0]), slopes = eliminated_ - constants;
  const auto fill = [&](Index row, RowSum& sum) {
    const Index s = row / levels, g = row % levels;
    if (terms_[s].squares[g] == 0) return;
    const double scale = 1 / std::sqrt(terms_[s].squares[g]);
    for (Index i = starts_[g]; i < starts_[g + 1]; ++i)
      add_row(i, scale * weight(i) * (s < constants ? 1 : own_values_[i * slopes + s - constants]), sum);
  };
  return *build(eliminated_ * levels, size_, eliminated_ * entries(), fill, team);
}

// A term's products with itself, and with the terms of earlier factors.
Sparse SortedRows::others(Team& team) const {
  const Term* const terms = terms_.data() + eliminated_;
  Index later = 0;
  while (later < others_ && terms[later].factor == terms[0].factor) ++later;
  // The rows of each column of those later terms.
  std::vector<Index> starts(size_ + 2);
  const auto for_entries = [&](auto visit) {
    for (Index i = 0; i < rows_; ++i) {
      for (Index t = later; t < others_; ++t) visit(i, columns_[i * others_ + t]);
    }
    team.poll();
  };
  for_entries([&](Index, Index a) { ++starts[a + 2]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::int32_t> rows(starts.back());
  for_entries([&](Index i, Index a) { rows[starts[a + 1]++] = static_cast<std::int32_t>(i); });
  const auto fill = [&](Index a, RowSum& sum) {
    Index t = others_ - 1;
    while (terms[t].first > a) --t;
    const Term& term = terms[t];
    sum.add(
        a, a + 1, [](Index e) { return static_cast<std::int32_t>(e); },
        [&](Index e) { return term.squares[e - term.first]; });
    const auto value = [&](Index i, Index s) { return values_.empty() ? 1 : values_[i * others_ + s]; };
    for (Index s = 0; terms[s].factor != term.factor; ++s) {
      sum.add(
          starts[a], starts[a + 1], [&](Index e) { return columns_[rows[e] * others_ + s]; },
          [&](Index e) { return weight(rows[e]) * value(rows[e], s) * value(rows[e], t); });
    }
  };
  return *build(size_, size_, size_ + std::min(starts.back() * others_, size_ * size_), fill, team);
}

}  // namespace fastls::effects
