// Events as sparse rows, and the products that EASE needs of them.
#pragma once

#include "factorization/model.hpp"
#include "runtime/table.hpp"

namespace fastls::factorization {

// Room for lists without gaps: list j has the entries bounds[j] … bounds[j + 1] − 1.
struct PackedLists {
  std::int64_t* bounds;
  Index count;
  Code* others;
  float* values;

  RatingLists view() const { return {bounds, bounds + 1, count, others, values}; }
};

struct Events {
  const Code *users, *items;
  Column strengths;
  Index count, n_items;
};

// Lists each user's items in rising order, with the summed strength of each pair. An event whose strength is
// zero in float32 is left out. `out` has room for all events.
void list_events(const Events& events, PackedLists out);

// List j of `out` gets the numbers of the lists that hold j, in rising order, and its values there.
void transpose(const RatingLists& lists, PackedLists out);

// The matrices below are row-major, of float or double, and have one row of `width` numbers for each list.
// A row's bits do not depend on which other lists come with it.

// out = left · right, summed in double. With left = rightᵀ it is the Gram matrix, of which `upper` leaves
// zeros below the diagonal; the lists of `right` must then be in rising order.
template <class T>
void multiply_lists(const RatingLists& left, const RatingLists& right, Index width, bool upper, T* out);

// out = left · right, for a dense right-hand factor.
template <class T>
void multiply_dense(const RatingLists& left, const T* right, Index width, T* out);

// out[j] = xᵀ·A·x for list j as the sparse vector x, and a symmetric width × width matrix A.
template <class T>
void quadratic_forms(const RatingLists& lists, const T* a, Index width, double* out);

}  // namespace fastls::factorization
