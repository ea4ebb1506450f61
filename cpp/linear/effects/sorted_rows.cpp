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

// out[place · stride] = value(row), by a stable counting sort.
template <class T, class Value>
void SortedRows::sort(Value value, T* out, Index stride, Team& team) const {
  std::vector<Index> next = starts_;
  const std::int32_t* const codes = terms_[0].codes;
  for (Index first = 0; first < rows_; first += kRowsInPoll) {
    team.poll();
    const Index end = std::min(rows_, first + kRowsInPoll);
    if (in_order_) {
      for (Index i = first; i < end; ++i) out[i * stride] = value(i);
    } else {
      for (Index i = first; i < end; ++i) out[next[codes[i]]++ * stride] = value(i);
    }
  }
}

SortedRows::SortedRows(const std::vector<Term>& terms, Index eliminated, Index rows, Team& team)
    : terms_(terms),
      eliminated_(eliminated),
      others_(static_cast<Index>(terms.size()) - eliminated),
      rows_(rows),
      size_(terms[0].first),
      in_order_(std::is_sorted(terms[0].codes, terms[0].codes + rows)),
      starts_(terms[0].levels + 1),
      columns_(rows * others_) {
  for (Index i = 0; i < rows; ++i) ++starts_[terms[0].codes[i] + 1];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (Index t = 0; t < others_; ++t) {
    const auto first = static_cast<std::int32_t>(terms[eliminated + t].first);
    sort([first, codes = terms[eliminated + t].codes](Index i) { return first + codes[i]; }, &columns_[t],
         others_, team);
  }
  Index parts = kMostParts;
  while (parts > 1 && parts * size_ * kRowsForImage > rows) parts /= 2;
  for (Index part = 0; part < parts; ++part)
    parts_.push_back(std::lower_bound(starts_.begin(), starts_.end(), part * rows / parts) - starts_.begin());
  parts_.push_back(terms[0].levels);
}

void SortedRows::update(const double* weights, Team& team) {
  weights_ = weights;
  if (weights && !in_order_) {
    sorted_weights_.resize(rows_);
    sort([weights](Index i) { return weights[i]; }, sorted_weights_.data(), 1, team);
    weights_ = sorted_weights_.data();
  }
  // A constant among the eliminated terms comes first, and needs no values.
  const Term *const slopes = terms_.data() + !has_values(terms_[0]), *const others =
                                                                         terms_.data() + eliminated_;
  const auto copy = [&](const Term* terms, Index count, Buffer<double>& out) {
    if (std::none_of(terms, terms + count, has_values)) return;
    out.assign(rows_ * count, 1);
    for (Index t = 0; t < count; ++t) {
      if (has_values(terms[t]))
        sort([values = terms[t].values.data()](Index i) { return values[i]; }, &out[t], count, team);
    }
  };
  copy(slopes, others - slopes, own_values_), copy(others, others_, values_);
}

// One vector of lanes. Unless it is zero, kOthers is the number of other terms, and no term is a slope.
template <int kOthers>
void SortedRows::eliminate_levels(Index first, Index end, const double* x, const double* sides, double* image,
                                  double* solved) const {
  const Index others = kOthers ? kOthers : others_, own = kOthers ? 1 : eliminated_,
              levels = terms_[0].levels;
  const Index constants = kOthers ? 1 : !has_values(terms_[0]), slopes = own - constants;
  const std::int32_t* const columns = columns_.data();
  const double *const weights = weights_, *const own_values = own_values_.data();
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
  Buffer<double> effects(own * Doubles::kLanes);
  for (Index g = first; g < end; ++g) {
    const Index begin = starts_[g], stop = starts_[g + 1];
    Doubles constant = 0.0;
    for (Index s = 0; s < own; ++s) {
      Doubles sum = 0.0;
      for (Index i = begin; i < stop; ++i) {
        const double factor =
            (weights ? weights[i] : 1) * (s < constants ? 1 : own_values[i * slopes + s - constants]);
        sum = madd(Doubles(factor), fitted(i), sum);
      }
      const Index at = (s * levels + g) * kBlock;
      const double squares = terms_[s].squares[g];
      const Doubles effect =
          ((sides ? Doubles::load(sides + at) : Doubles(0.0)) - sum) * (squares > 0 ? 1 / squares : 0);
      if (solved) effect.store(solved + at);
      s < constants ? void(constant = effect) : effect.store(&effects[(s - constants) * Doubles::kLanes]);
    }
    for (Index i = begin; image && i < stop; ++i) {
      Doubles value = fitted(i) + constant;
      for (Index s = 0; s < slopes; ++s)
        value =
            madd(Doubles(own_values[i * slopes + s]), Doubles::load(&effects[s * Doubles::kLanes]), value);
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
  const Index plain = values_.empty() && own_values_.empty() ? others_ : 0;
  const auto kernel = plain == 1   ? &SortedRows::eliminate_levels<1>
                      : plain == 2 ? &SortedRows::eliminate_levels<2>
                                   : &SortedRows::eliminate_levels<0>;
  images_.resize((parts - 1) * size);
  team.run(parts, [&](Index part, int) {
    double* const own = part == 0 || !image ? image : &images_[(part - 1) * size];
    if (own) std::fill_n(own, size, 0.0);
    const Index step = ceil_div(kRowsInPoll * terms_[0].levels, rows_);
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
