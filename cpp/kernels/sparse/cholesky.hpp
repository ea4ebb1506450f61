// The Cholesky factor of a sparse symmetric matrix, whose cost is known before it is paid.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/team.hpp"

namespace fastls {

class SparseCholesky {
 public:
  // Copies an n × n matrix in compressed rows, orders it by minimum degree, and counts its factor. Only the
  // entries on and below the diagonal are read. They may come in any order, and repeats are added.
  // Counting stops once the factor is known to take more than `most_operations`.
  SparseCholesky(Index n, const Index* starts, const std::int32_t* columns, const double* values,
                 double most_operations, Team& team);
  ~SparseCholesky();

  // The factor's entries, of 12 bytes each, and its multiply-adds, of about a nanosecond each. Both are
  // infinite if counting stopped.
  double entries() const { return entries_; }
  double operations() const { return operations_; }

  // Factors the matrix plus diag(shift), where `shift` has n values or is null. Returns false if that is not
  // positive definite, and may then be called again. It cannot be interrupted. Throws OutOfMemory.
  bool factor(const double* shift);

  // Overwrites the row-major n × `width` right-hand sides with the solutions. Threads may share a factor.
  void solve(double* sides, Index width) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  double entries_ = 0, operations_ = 0;
};

}  // namespace fastls
