#include <limits>

#include "bindings/factorization.hpp"
#include "factorization/implicit_als.hpp"
#include "factorization/inverse.hpp"
#include "factorization/lists.hpp"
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
  const PackedLists out{bounds.mutable_data(), n_lists, others.mutable_data(), values.mutable_data()};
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
  return packed_lists(n_users, count, [&](PackedLists out) { list_events(events, out); });
}

py::tuple transpose_lists(const Offsets& starts, const Offsets& ends, const Codes& others,
                          const Floats& values, Index n_others) {
  require_id_count(n_others);
  const RatingLists lists = to_lists(starts, ends, others, values, n_others);
  const Index count = lists.n_entries();
  require_memory(8 * static_cast<double>(count + 2 * n_others), "sorting the events");
  return packed_lists(n_others, count, [&](PackedLists out) { transpose(lists, out); });
}

py::array run_multiply_lists(const Offsets& starts, const Offsets& ends, const Codes& others,
                             const Floats& values, const Offsets& right_starts, const Offsets& right_ends,
                             const Codes& right_others, const Floats& right_values, Index width, bool upper,
                             bool in_double) {
  require_id_count(width);
  const RatingLists right = to_lists(right_starts, right_ends, right_others, right_values, width);
  const RatingLists left = to_lists(starts, ends, others, values, right.count);
  const auto fill = [&](auto* out) { multiply_lists(left, right, width, upper, out); };
  return in_double ? filled_matrix<double>(left.count, width, fill)
                   : filled_matrix<float>(left.count, width, fill);
}

template <class T>
py::array run_multiply_dense(const Offsets& starts, const Offsets& ends, const Codes& others,
                             const Floats& values, const Array<T>& right) {
  require_shape(right, {-1, -1}, "the dense factor");
  const RatingLists left = to_lists(starts, ends, others, values, right.shape(0));
  const Index width = right.shape(1);
  return filled_matrix<T>(left.count, width, [&](T* out) { multiply_dense(left, right.data(), width, out); });
}

template <class T>
Array<double> run_quadratic_forms(const Offsets& starts, const Offsets& ends, const Codes& others,
                                  const Floats& values, const Array<T>& matrix) {
  require_square(matrix);
  const Index width = matrix.shape(0);
  const RatingLists lists = to_lists(starts, ends, others, values, width);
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
  const RatingLists lists = to_lists(starts, ends, others, values, fixed.count);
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
