#include "fmlp/inputs.hpp"

#include <cmath>
#include <cstring>

#include "runtime/simd.hpp"

namespace fastls::fmlp {
namespace {

template <class T>
double stored(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

// Spares floats the indirect call of Column::operator[].
FASTLS_INLINE double cell(const Column& column, Index i) {
  const char* const address = column.data + i * column.stride;
  if (column.type == Type::f32) return stored<float>(address);
  return column.type == Type::f64 ? stored<double>(address) : column[i];
}

}  // namespace

Inputs::Inputs(Table table, Index n_inputs, std::vector<double> shift, std::vector<double> scale,
               const std::int64_t* indicator)
    : table_(std::move(table)),
      n_inputs_(n_inputs),
      shift_(std::move(shift)),
      scale_(std::move(scale)),
      indicator_(indicator) {
  if (shift_.empty()) {
    shift_.assign(table_.cols, 0.0);
    scale_.assign(table_.cols, 1.0);
  }
  for (Index j = 0; j < table_.cols; ++j) {
    if (shift_[j] != 0) shifted_.push_back(j);
  }
}

double Inputs::mean_entries() const {
  if (!table_.sparse || table_.rows == 0) return static_cast<double>(most_entries());
  const Index stored_entries = table_.sparse->starts[table_.rows];
  return static_cast<double>(stored_entries / table_.rows + 1) + static_cast<double>(shifted_.size());
}

Index Inputs::read(Index row, Entry<double>* out) const {
  if (row < 0 || row >= table_.rows) throw std::invalid_argument("a row number is out of range");
  Index count = 0;
  const auto append = [&](Index j, double value) {
    if (!std::isfinite(value)) throw NotFinite();
    value = (value - shift_[j]) * scale_[j];
    out[count] = {j, value};
    count += value != 0;
  };
  if (const auto& sparse = table_.sparse) {
    auto shifted = shifted_.begin();
    for (Index e = sparse->starts[row], end = sparse->starts[row + 1]; e < end; ++e) {
      const Index j = sparse->columns[e];
      for (; shifted != shifted_.end() && *shifted <= j; ++shifted) {
        if (*shifted < j) append(*shifted, 0);
      }
      append(j, cell(sparse->values, e));
    }
    for (; shifted != shifted_.end(); ++shifted) append(*shifted, 0);
  } else {
    for (Index j = 0; j < table_.cols; ++j) append(j, cell(table_.columns[j], row));
  }
  if (const Index which = indicator_ ? indicator_[row] : -1; which >= 0) {
    if (which >= n_inputs_ - table_.cols) throw std::invalid_argument("an indicator is out of range");
    out[count++] = {table_.cols + which, 1};
  }
  return count;
}

void Inputs::prefetch(Index row) const {
  if (row < 0 || row >= table_.rows) return;
  for (const Column& column : table_.columns) simd::prefetch(column.data + row * column.stride);
  if (indicator_) simd::prefetch(indicator_ + row);
}

}  // namespace fastls::fmlp
