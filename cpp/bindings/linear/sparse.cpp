// Sparse matrices: sorting their rows, and ridge fits by conjugate gradients.
#include "bindings/linear/linear.hpp"
#include "kernels/sparse/sort.hpp"

namespace fastls::bindings {
namespace {

Rows to_filled_rows(py::handle x, py::handle y, py::handle weights) {
  Rows rows = to_rows(x, y, weights);
  require(rows.count() > 0 && rows.x.cols > 0 && rows.y.cols > 0,
          "there must be rows, features and a target");
  return rows;
}

py::object sorted_rows(const Array<std::int32_t>& starts, const Array<std::int32_t>& columns,
                       const Array<double>& values) {
  const Index rows = starts.size() - 1, entries = columns.size();
  const std::int32_t* const first = starts.data();
  if (rows < 0 || values.size() != entries || first[0] != 0 || first[rows] != entries ||
      !std::is_sorted(first, first + rows + 1))
    return py::none();
  require_memory(12.0 * static_cast<double>(entries), "a sorted copy of the sparse matrix");
  Array<std::int32_t> new_columns(entries);
  Array<double> new_values(entries);
  const bool distinct = without_gil([&, into = new_columns.mutable_data(), with = new_values.mutable_data()] {
    return sort_rows(first, rows, columns.data(), values.data(), into, with);
  });
  return distinct ? py::object(py::make_tuple(new_columns, new_values)) : py::none();
}

}  // namespace

void register_sparse(py::module_& module) {
  module.def("sorted_rows", &sorted_rows);

  module.def("fit_if_iterating_is_quicker", [](py::handle x, py::handle y, py::handle weights,
                                               py::handle alpha, bool fit_intercept) {
    const Rows rows = to_filled_rows(x, y, weights);
    const std::vector<double> alphas = to_alphas(alpha, rows.y.cols);
    auto found = without_gil([&] { return fit_if_iterating_is_quicker(rows, alphas, fit_intercept); });
    return found ? py::object(from_fit(std::move(*found))) : py::none();
  });

  module.def("iterate_path", [](py::handle x, py::handle y, py::handle weights, const Array<double>& path,
                                bool fit_intercept) {
    const Rows rows = to_filled_rows(x, y, weights);
    const Index fits = path.size(), p = rows.x.cols, k = rows.y.cols;
    const std::vector<double> alphas = to_alphas(path, fits);
    require(fits > 0 && std::is_sorted(alphas.rbegin(), alphas.rend()), "the alphas must fall");
    require_memory(8.0 * static_cast<double>((fits + 1) * k) * static_cast<double>(p),
                   "the path's coefficients");
    Array<double> coef({fits, p, k}), intercept({fits, k});
    without_gil([&, slopes = coef.mutable_data(), levels = intercept.mutable_data()] {
      iterate_path(rows, alphas, fit_intercept, slopes, levels);
    });
    return py::make_tuple(coef, intercept);
  });

  module.def("sparse_column_squares", [](py::handle x, py::handle y, py::handle weights, bool fit_intercept) {
    const Rows rows = to_filled_rows(x, y, weights);
    return to_array(without_gil([&] { return sparse_column_squares(rows, fit_intercept); }));
  });
}

}  // namespace fastls::bindings
