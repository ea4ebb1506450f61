#include <limits>

#include "bindings/factorization.hpp"
#include "factorization/dense.hpp"
#include "factorization/ranking/events.hpp"
#include "factorization/ranking/implicit_als.hpp"
#include "factorization/ranking/inverse.hpp"
#include "factorization/ranking/successors.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

void require_id_count(Index count) {
  require(count >= 0 && count <= std::numeric_limits<Code>::max(), "the number of ids is out of range");
}

void require_square(const py::array& matrix) {
  require(matrix.ndim() == 2 && matrix.shape(0) == matrix.shape(1), "the matrix must be square");
}

// Returns the bounds, codes and values of the lists that fill(out) writes.
template <class Fill>
py::tuple packed_lists(Index n_lists, Index n_entries, Fill fill) {
  Offsets bounds(n_lists + 1);
  Codes others(n_entries);
  Floats values(n_entries);
  const PackedRows<float> out{bounds.mutable_data(), n_lists, others.mutable_data(), values.mutable_data()};
  without_gil([&] { fill(out); });
  return py::make_tuple(bounds, others, values);
}

// Returns the matrix that fill(out) writes.
template <class T, class Fill>
py::array filled_matrix(Index n_rows, Index width, Fill fill) {
  require_memory(sizeof(T) * static_cast<double>(n_rows + 2) * static_cast<double>(width), "this product");
  Array<T> matrix({n_rows, width});
  T* const out = matrix.mutable_data();
  without_gil([&] { fill(out); });
  return matrix;
}

py::tuple run_list_events(const Codes& users, Index n_users, const Codes& items, Index n_items,
                          const py::array& strengths) {
  require_id_count(n_users);
  require_id_count(n_items);
  const Index count = strengths.size();
  const Events events{to_codes(users, count, n_users, 0), to_codes(items, count, n_items, 0),
                      to_column(strengths), count, n_items};
  require_memory(16 * static_cast<double>(count + n_users + n_items), "sorting the events");
  return packed_lists(n_users, count, [&](PackedRows<float> out) { list_events(events, out); });
}

// `events` has a time and a strength in each row.
SparseView<TimedEvent> to_log(const Offsets& starts, const Offsets& ends, const Codes& items,
                              const Array<double>& events, Index n_items) {
  const Lists lists = to_lists(starts, ends, items, n_items);
  require_shape(events, {items.size(), 2}, "the array of events");
  return {lists.starts, lists.ends, lists.count, lists.columns,
          reinterpret_cast<const TimedEvent*>(events.data())};
}

py::tuple run_find_successors(const Offsets& starts, const Offsets& ends, const Codes& items,
                              const Array<double>& events, Index n_items) {
  require_id_count(n_items);
  const SparseView<TimedEvent> log = to_log(starts, ends, items, events, n_items);
  require_id_count(log.n_entries());
  require_memory(static_cast<double>(40 * log.n_entries() + 9 * kSuccessors * n_items),
                 "the items' successors");
  return packed_lists(n_items, kSuccessors * n_items,
                      [&](PackedRows<float> out) { find_successors(log, out); });
}

// Returns the lists, and the users' totals.
py::tuple run_decay_events(const Offsets& starts, const Offsets& ends, const Codes& items,
                           const Array<double>& events, double halflife, bool in_baskets, bool of_strengths,
                           double size_power) {
  const SparseView<TimedEvent> log = to_log(starts, ends, items, events, std::numeric_limits<Code>::max());
  const Decay decay{halflife, in_baskets, of_strengths ? Decay::kStrengths : Decay::kBaskets, size_power};
  const Index count = log.n_entries();
  require_memory(8 * static_cast<double>(count), "the users' histories");
  Array<double> totals(log.count);
  double* const sums = totals.mutable_data();
  const auto fill = [&](PackedRows<float> out) { decay_events(log, decay, out, sums); };
  return py::make_tuple(packed_lists(log.count, count, fill), totals);
}

double run_spectral_norm(const Offsets& starts, const Offsets& ends, const Codes& others,
                         const Floats& values, const Offsets& column_starts, const Offsets& column_ends,
                         const Codes& column_others, const Floats& column_values) {
  const Lists rows = to_lists(starts, ends, others, values, column_starts.size());
  const Lists columns = to_lists(column_starts, column_ends, column_others, column_values, rows.count);
  return without_gil([&] { return spectral_norm(rows, columns); });
}

py::tuple transpose_lists(const Offsets& starts, const Offsets& ends, const Codes& others,
                          const Floats& values, Index n_others) {
  require_id_count(n_others);
  const Lists lists = to_lists(starts, ends, others, values, n_others);
  const Index count = lists.n_entries();
  require_memory(8 * static_cast<double>(count + 2 * n_others), "sorting the events");
  return packed_lists(n_others, count, [&](PackedRows<float> out) { transpose(lists, out); });
}

py::array run_multiply_lists(const Offsets& starts, const Offsets& ends, const Codes& others,
                             const Floats& values, const Offsets& right_starts, const Offsets& right_ends,
                             const Codes& right_others, const Floats& right_values, Index width, bool upper,
                             bool in_double) {
  require_id_count(width);
  const Lists right = to_lists(right_starts, right_ends, right_others, right_values, width);
  const Lists left = to_lists(starts, ends, others, values, right.count);
  const auto fill = [&](auto* out) { multiply_sparse(left, right, width, upper, out); };
  return in_double ? filled_matrix<double>(left.count, width, fill)
                   : filled_matrix<float>(left.count, width, fill);
}

template <class T>
py::array run_multiply_dense(const Offsets& starts, const Offsets& ends, const Codes& others,
                             const Floats& values, const Array<T>& right) {
  require_shape(right, {-1, -1}, "the dense factor");
  const Lists left = to_lists(starts, ends, others, values, right.shape(0));
  const Index width = right.shape(1);
  return filled_matrix<T>(left.count, width, [&](T* out) { multiply_dense(left, right.data(), width, out); });
}

template <class T>
py::array run_combine_rows(const Offsets& starts, const Offsets& ends, const Codes& others,
                           const Floats& values, const Array<T>& weights, Index width) {
  require_id_count(width);
  require_shape(ends, {starts.size()}, "the array of ends");
  require_shape(values, {others.size()}, "the array of values");
  const Lists rows{starts.data(), ends.data(), starts.size(), others.data(), values.data()};
  require(within_entries(rows, others.size()), "the model's lists of ratings are damaged");
  require_shape(weights, {rows.count}, "the array of weights");
  return filled_matrix<T>(1, width, [&](T* out) { combine_rows(rows, weights.data(), width, out); });
}

template <class T>
py::array run_multiply_matrices(const Array<T>& left, const Array<T>& right) {
  require_shape(left, {-1, -1}, "the left factor");
  require_shape(right, {left.shape(1), -1}, "the right factor");
  const Index rows = left.shape(0), depth = left.shape(1), width = right.shape(1);
  return filled_matrix<T>(
      rows, width, [&](T* out) { multiply_matrices(left.data(), right.data(), rows, depth, width, out); });
}

template <class T>
Array<double> run_quadratic_forms(const Offsets& starts, const Offsets& ends, const Codes& others,
                                  const Floats& values, const Array<T>& matrix) {
  require_square(matrix);
  const Index width = matrix.shape(0);
  const Lists lists = to_lists(starts, ends, others, values, width);
  Array<double> forms(lists.count);
  double* const out = forms.mutable_data();
  without_gil([&] { quadratic_forms(lists, matrix.data(), width, out); });
  return forms;
}

template <class T>
Index run_invert_step(Array<T> matrix, Index first) {
  require_square(matrix);
  const Index n = matrix.shape(0);
  require(first >= 0 && first < n && first % kPivotStep == 0, "no step starts at this pivot");
  T* const cells = matrix.mutable_data();
  return without_gil([&] { return invert_step(cells, n, first); });
}

py::array run_factor_gram(const Floats& factors) {
  const Side side = to_side(factors);
  require(side.width > 0, "there are no factors");
  return filled_matrix<double>(side.width, side.width, [&](double* out) { factor_gram(side, out); });
}

void run_implicit_rows(const Offsets& starts, const Offsets& ends, const Codes& others, const Floats& values,
                       const Floats& fixed_factors, const Array<double>& gram, double alpha, float confidence,
                       Index steps, Floats factors) {
  const Side fixed = to_side(fixed_factors);
  const Lists lists = to_lists(starts, ends, others, values, fixed.count);
  require(fixed.width > 0, "there are no factors");
  require(steps <= 16 * fixed.width, "there are too many steps");
  require_shape(gram, {fixed.width, fixed.width}, "the Gram matrix");
  require_shape(factors, {lists.count, fixed.width}, "the matrix of factors");
  const MutableSide solved{factors.mutable_data(), nullptr, lists.count, fixed.width};
  without_gil([&] { implicit_rows(lists, fixed, {gram.data(), alpha, confidence, steps}, solved); });
}

}  // namespace

void register_ranking(py::module_& module) {
  const auto any = py::arg(), exact = py::arg().noconvert();
  module.def("list_events", &run_list_events);
  module.def("decay_events", &run_decay_events);
  module.def("find_successors", &run_find_successors);
  module.def("spectral_norm", &run_spectral_norm);
  module.def("combine_rows", &run_combine_rows<float>, any, any, any, any, exact, any);
  module.def("combine_rows", &run_combine_rows<double>);
  module.def("multiply_matrices", &run_multiply_matrices<float>, any, exact);
  module.def("multiply_matrices", &run_multiply_matrices<double>);
  module.def("transpose_lists", &transpose_lists);
  module.def("multiply_lists", &run_multiply_lists);
  module.def("multiply_dense", &run_multiply_dense<float>, any, any, any, any, exact);
  module.def("multiply_dense", &run_multiply_dense<double>);
  module.def("quadratic_forms", &run_quadratic_forms<float>, any, any, any, any, exact);
  module.def("quadratic_forms", &run_quadratic_forms<double>);
  module.def("invert_step", &run_invert_step<float>, exact, any);
  module.def("invert_step", &run_invert_step<double>, exact, any);
  module.def("factor_gram", &run_factor_gram);
  module.def("implicit_rows", &run_implicit_rows, any, any, any, any, any, any, any, any, any, exact);
}

}  // namespace fastls::bindings
