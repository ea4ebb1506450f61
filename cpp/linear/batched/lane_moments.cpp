#include "linear/batched/lane_moments.hpp"

#include "runtime/unaligned.hpp"

namespace fastls::lanes {
namespace {

// What a column that varies adds to its square at least: far below any square that a solver accepts.
constexpr double kMarkOfChange = 0x1p-900;

template <class Stored>
void copy_listed(const Column& column, RowList list, double* out, Index stride) {
  const char* const data = column.data;
  const Index bytes = column.stride;
  for (Index i = 0; i < list.count; ++i) {
    out[i * stride] = load_unaligned<Stored>(data + list.order[list.first + i] * bytes);
  }
}

void copy_column(const Column& column, RowList list, double* out, Index stride) {
  if (!list.order) return column.read(list.first, list.count, out, stride);
  if (column.type == Type::f64) return copy_listed<double>(column, list, out, stride);
  if (column.type == Type::f32) return copy_listed<float>(column, list, out, stride);
  for (Index i = 0; i < list.count; ++i) out[i * stride] = column[list.order[list.first + i]];
}

// One row in each lane, as the second part of Summer::combine.
template <class T>
struct RowPart {
  const double* values;
  T weight;
  Doubles rows;

  DoubleDoubles mean(Index j) const { return Doubles::load(values + j * kLanes); }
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

void copy_rows(const Rows& rows, RowList list, double* out, Index row_stride, Index column_stride) {
  if (list.count == 0) return;
  const Index p = rows.x.cols;
  for (Index i = 0; rows.x.sparse && i < list.count; ++i) {
    const SparseRows& x = *rows.x.sparse;
    const Index row = list.order ? list.order[list.first + i] : list.first + i;
    for (Index j = 0; j < p; ++j) out[i * row_stride + j * column_stride] = 0;
    for (Index e = x.starts[row]; e < x.starts[row + 1]; ++e) {
      out[i * row_stride + x.columns[e] * column_stride] = x.values[e];
    }
  }
  for (Index j = rows.x.sparse ? p : 0; j < p + rows.y.cols; ++j) {
    copy_column(j < p ? rows.x.columns[j] : rows.y.columns[j - p], list, out + j * column_stride, row_stride);
  }
  out += (p + rows.y.cols) * column_stride;
  if (rows.weights) return copy_column(*rows.weights, list, out, row_stride);
  for (Index i = 0; i < list.count; ++i) out[i * row_stride] = 1;
}

void screen_rows(const ManyFits& job, Index count, double* values, Index row_stride, Index column_stride) {
  const Index end = (Shape(job.rows).width() + 1) * column_stride;
  for (Index i = 0; i < count; ++i, values += row_stride) {
    bool missing = false;
    for (Index e = 0; e < end; e += column_stride) {
      if (std::isfinite(values[e])) continue;
      if (!job.drop_missing || std::isinf(values[e])) throw NotFinite();
      missing = true;
    }
    for (Index e = 0; missing && e < end; e += column_stride) values[e] = 0;
  }
}

template <class T>
void LaneMoments<T>::clear() {
  rows = 0.0;
  weight = T(0.0);
  std::fill(means.begin(), means.end(), DoubleDoubles(0.0));
  std::fill(products.begin(), products.end(), T(0.0));
}

template <class T>
void LaneMoments<T>::splice(const LaneMoments& low, const LaneMoments& high, int count) {
  const auto vector = [count](Doubles a, Doubles b) {
    double both[2 * kLanes];
    a.store(both);
    b.store(both + kLanes);
    return Doubles::load(both + kLanes - count);
  };
  const auto number = [&](auto a, auto b) {
    if constexpr (std::is_same_v<decltype(a), DoubleDoubles>) {
      return DoubleDoubles(vector(a.hi, b.hi), vector(a.lo, b.lo));
    } else {
      return vector(a, b);
    }
  };
  rows = number(low.rows, high.rows);
  weight = number(low.weight, high.weight);
  std::transform(low.means.begin(), low.means.end(), high.means.begin(), means.begin(), number);
  std::transform(low.products.begin(), low.products.end(), high.products.begin(), products.begin(), number);
}

template <class T>
Summer<T>::Summer(const ManyFits& job)
    : job_(job),
      shape_(job.rows),
      step_stride_((shape_.width() + 1) * kLanes),
      values_(kSteps * step_stride_),
      gaps_(shape_.width()) {}

template <class T>
void Summer<T>::read(int lane, RowList list, Index at, Index steps) {
  double* const out = values_.data() + lane;
  for (const auto& [first, end] : {std::pair<Index, Index>{0, at}, {at + list.count, steps}}) {
    for (Index e = first * step_stride_; e < end * step_stride_; e += kLanes) out[e] = 0;
  }
  copy_rows(job_.rows, list, out + at * step_stride_, step_stride_, kLanes);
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

// With d the gap between the two means, the products gain d dᵀ · w_a w_b / (w_a + w_b).
template <class T>
template <class Part>
void Summer<T>::combine(const LaneMoments<T>& a, const Part& b, LaneMoments<T>& to) {
  const Index p = shape_.features, m = shape_.width();
  const T weight = a.weight + b.weight;
  // The mean moves from that of the heavier part, so that a far row of tiny weight cannot blur it.
  const Doubles from_b = less(head(a.weight), head(b.weight));
  const T share = select(from_b, a.weight, b.weight) / select(less(0.0, head(weight)), weight, T(1.0));
  const T step = select(from_b, -share, share), factor = share * select(from_b, b.weight, a.weight);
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
  combine(from, RowPart<T>{row, weight, less(0.0, weight) & Doubles(1.0)}, to);
}

template <class T>
void Summer<T>::join(const LaneMoments<T>& a, const LaneMoments<T>& b, LaneMoments<T>& to) {
  combine(a, MomentsPart<T>{b.means.data(), b.products.data(), b.weight, b.rows}, to);
}

template struct LaneMoments<Doubles>;
template struct LaneMoments<DoubleDoubles>;
template class Summer<Doubles>;
template class Summer<DoubleDoubles>;

}  // namespace fastls::lanes
