#include "linear/batched/lanes/moments.hpp"

#include <cstring>

namespace fastls::lanes {
namespace {

// What a column that varies adds to its square at least: far below any square that a solver accepts.
constexpr double kMarkOfChange = 0x1p-1000;

bool may_round(const Table& table) {
  const auto rounds = [](const Column& column) { return column.rounds(); };
  return table.sparse ? rounds(table.sparse->values)
                      : std::any_of(table.columns.begin(), table.columns.end(), rounds);
}

// Copies one lane of `count` numbers, each of one or two vectors.
template <class Number>
void copy_lane_of(Number* to, int lane, const Number* from, int from_lane, std::size_t count) {
  char* const out = reinterpret_cast<char*>(to) + lane * sizeof(double);
  const char* const in = reinterpret_cast<const char*>(from) + from_lane * sizeof(double);
  for (std::size_t at = 0; at < count * sizeof(Number); at += sizeof(Doubles)) {
    std::memcpy(out + at, in + at, sizeof(double));
  }
}

// One row in each lane, as the second part of Summer::combine.
template <class T>
struct RowPart {
  const double *values, *rests;
  T weight;
  Doubles rows;

  DoubleDoubles mean(Index j) const {
    return {Doubles::load(values + j * kLanes), Doubles::load(rests + j * kLanes)};
  }
  T plus_product(T sum, Index) const { return sum; }
};

template <class T>
struct MomentsPart {
  const DoubleDoubles* means;
  const T* products;
  T weight;
  Doubles rows;

  DoubleDoubles mean(Index j) const { return means[j]; }
  T plus_product(T sum, Index e) const { return sum + products[e]; }
};

}  // namespace

template <class T>
void LaneMoments<T>::clear() {
  rows = 0.0;
  weight = T(0.0);
  std::fill(means.begin(), means.end(), DoubleDoubles(0.0));
  std::fill(products.begin(), products.end(), T(0.0));
}

template <class T>
void LaneMoments<T>::copy_lane(int lane, const LaneMoments& from, int from_lane) {
  copy_lane_of(&rows, lane, &from.rows, from_lane, 1);
  copy_lane_of(&weight, lane, &from.weight, from_lane, 1);
  copy_lane_of(means.data(), lane, from.means.data(), from_lane, means.size());
  copy_lane_of(products.data(), lane, from.products.data(), from_lane, products.size());
}

template <class T>
Summer<T>::Summer(const ManyFits& job)
    : job_(job),
      shape_(job.rows),
      step_stride_((shape_.width() + 1) * kLanes),
      values_(kSteps * step_stride_),
      rest_stride_(may_round(job.rows.x) || may_round(job.rows.y) ? step_stride_ : 0),
      rests_(std::max(kSteps * rest_stride_, step_stride_)),
      gaps_(shape_.width()) {}

template <class T>
void Summer<T>::read(int lane, RowList list, Index at, Index steps) {
  double* const out = values_.data() + lane;
  for (const auto& [first, end] : {std::pair<Index, Index>{0, at}, {at + list.count, steps}}) {
    for (Index e = first * step_stride_; e < end * step_stride_; e += kLanes) out[e] = 0;
  }
  double* const rests = rest_stride_ > 0 ? rests_.data() + lane + at * rest_stride_ : nullptr;
  copy_rows(job_.rows, list, out + at * step_stride_, rests, step_stride_, kLanes);
}

template <class T>
void Summer<T>::screen(Index steps) {
  const auto finite = [&](Index e) { return less(abs(Doubles::load(&values_[e])), HUGE_VAL); };
  Doubles clean = finite(0);
  for (Index e = kLanes; e < steps * step_stride_; e += kLanes) clean = clean & finite(e);
  for (int lane = 0; lane < kLanes; ++lane) {
    if (in_lane(clean, lane) == 0) screen_rows(job_, steps, &values_[lane], step_stride_, kLanes);
  }
}

template <class T>
void Summer<T>::weigh(Index step, Doubles factor) {
  double* const weight = &values_[step * step_stride_ + shape_.width() * kLanes];
  (Doubles::load(weight) * factor).store(weight);
}

// With d the gap between the two means, the products gain d dᵀ · w_a w_b / (w_a + w_b).
template <class T>
template <class Part>
void Summer<T>::combine(const LaneMoments<T>& a, const Part& b, LaneMoments<T>& to) {
  const Index p = shape_.features, m = shape_.width();
  const T weight = a.weight + b.weight;
  // The mean moves from that of the heavier part, so that a far row of tiny weight cannot blur it.
  const Doubles from_b = less(head(a.weight), head(b.weight));
  const T lighter = select(from_b, a.weight, b.weight);
  const T share = lighter / select(less(0.0, head(weight)), weight, T(1.0));
  const T step = select(from_b, -share, share), factor = madd(-share, lighter, lighter);
  const Doubles mark = less(0.0, min(head(a.weight), head(b.weight))) & Doubles(kMarkOfChange);
  to.weight = weight;
  to.rows = a.rows + b.rows;

  T* const gaps = gaps_.data();
  const DoubleDoubles* const means = a.means.data();
  DoubleDoubles* const new_means = to.means.data();
  for (Index j = 0; j < m; ++j) {
    const DoubleDoubles one = means[j], other = b.mean(j), start = select(from_b, other, one);
    if constexpr (std::is_same_v<T, DoubleDoubles>) {
      gaps[j] = other + -one;
      new_means[j] = madd(step, gaps[j], start);
    } else {
      gaps[j] = (other.hi - one.hi) + (other.lo - one.lo);
      new_means[j] = ordered_sum(start.hi, madd(step, gaps[j], start.lo));
    }
  }

  const T* const products = a.products.data();
  T* const new_products = to.products.data();
  for (Index i = 0, e = 0; i < m; ++i) {
    const T scaled = factor * gaps[i];
    new_products[e] =
        madd(scaled, gaps[i], b.plus_product(products[e], e)) + T(min(abs(head(gaps[i])), mark));
    ++e;
    for (Index j = i < p ? i + 1 : m; j < m; ++j, ++e) {
      new_products[e] = madd(scaled, gaps[j], b.plus_product(products[e], e));
    }
  }
}

template <class T>
void Summer<T>::add_row(const LaneMoments<T>& from, Index step, LaneMoments<T>& to) {
  const double* const row = &values_[step * step_stride_];
  const Doubles weight = Doubles::load(row + shape_.width() * kLanes);
  combine(from, RowPart<T>{row, &rests_[step * rest_stride_], weight, less(0.0, weight) & Doubles(1.0)}, to);
}

template <class T>
void Summer<T>::join(const LaneMoments<T>& a, const LaneMoments<T>& b, LaneMoments<T>& to) {
  combine(a, MomentsPart<T>{b.means.data(), b.products.data(), b.weight, b.rows}, to);
}

template <class T>
void Summer<T>::scale(LaneMoments<T>& moments, Doubles factor) const {
  const Index p = shape_.features, m = shape_.width();
  T* const products = moments.products.data();
  moments.weight = moments.weight * T(factor);
  for (Index i = 0, e = 0; i < m; ++i) {
    products[e] = madd(products[e], T(factor), T(less(0.0, head(products[e])) & Doubles(kMarkOfChange)));
    ++e;
    for (Index j = i < p ? i + 1 : m; j < m; ++j, ++e) products[e] = products[e] * T(factor);
  }
}

template struct LaneMoments<Doubles>;
template struct LaneMoments<DoubleDoubles>;
template class Summer<Doubles>;
template class Summer<DoubleDoubles>;

}  // namespace fastls::lanes
