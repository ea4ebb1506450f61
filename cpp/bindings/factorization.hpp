// Checked views for the recommending kernels.
#pragma once

#include "bindings/arrays.hpp"
#include "factorization/model.hpp"

namespace fastls::bindings {

using namespace factorization;
using Floats = Array<float>;
using Codes = Array<Code>;
using Offsets = Array<Index>;

// A count or width of −1 allows any.
inline Side to_side(const Floats& factors, const Floats& biases, Index count = -1, Index width = -1) {
  require_shape(factors, {count, width}, "the matrix of factors");
  require_shape(biases, {factors.shape(0)}, "the array of biases");
  return {factors.data(), biases.data(), factors.shape(0), factors.shape(1)};
}

// A side without biases.
inline Side to_side(const Floats& factors) {
  require_shape(factors, {-1, -1}, "the matrix of factors");
  return {factors.data(), nullptr, factors.shape(0), factors.shape(1)};
}

inline const Code* to_codes(const Codes& codes, Index length, Index n_ids, Code lowest = kUnknown) {
  require_shape(codes, {length}, "the array of codes");
  require(all_within(codes.data(), codes.size(), lowest, n_ids), "the model has more ids than factors");
  return codes.data();
}

inline Lists to_lists(const Offsets& starts, const Offsets& ends, const Codes& others, Index n_others) {
  require_shape(starts, {-1}, "the array of starts");
  require_shape(ends, {starts.size()}, "the array of ends");
  require_shape(others, {-1}, "the array of codes");
  const Lists lists{starts.data(), ends.data(), starts.size(), others.data(), nullptr};
  require(well_formed(lists, others.size(), n_others), "the model's lists of ratings are damaged");
  return lists;
}

inline Lists to_lists(const Offsets& starts, const Offsets& ends, const Codes& others, const Floats& values,
                      Index n_others) {
  Lists lists = to_lists(starts, ends, others, n_others);
  require_shape(values, {others.size()}, "the array of values");
  lists.values = values.data();
  return lists;
}

}  // namespace fastls::bindings
