#include "kernels/sparse/matrix.hpp"

#include <algorithm>
#include <utility>

#include "runtime/simd.hpp"

namespace fastls {
namespace {

using simd::Doubles;
constexpr int kVectors = kBlock / Doubles::kLanes;
// A matrix is built in this many parts at most, and multiplied in tasks of so many entries.
constexpr Index kParts = 2048, kEntriesInTask = 32768;

}  // namespace

void RowSum::move_to(Sparse& matrix) {
  const Index before = matrix.entries();
  matrix.columns.insert(matrix.columns.end(), used_.begin(), used_.begin() + count_);
  matrix.values.resize(before + count_);
  for (Index e = 0; e < count_; ++e) {
    matrix.values[before + e] = std::exchange(values_[used_[e]], 0);
    seen_[used_[e]] = 0;
  }
  count_ = 0;
  matrix.starts.push_back(static_cast<Index>(matrix.columns.size()));
}

std::optional<Sparse> build(Index rows, Index cols, Index most,
                            const std::function<void(Index, RowSum&)>& fill, Team& team) {
  struct TooFull {};
  struct alignas(kCacheLine) Worker {
    RowSum sum;
    Sparse part;
  };
  Sparse all;
  all.cols = cols;
  // Memory that is reserved and never touched costs nothing.
  all.columns.reserve(most), all.values.reserve(most);
  const Index in_part = ceil_div(std::max<Index>(rows, 1), kParts);
  std::vector<std::optional<Worker>> workers(4 * team.size());
  try {
    team.reduce(
        ceil_div(rows, in_part),
        [&](Index task, int id) {
          if (!workers[id]) workers[id] = Worker{RowSum(cols), {}};
          auto& [sum, part] = *workers[id];
          part.starts.resize(1), part.columns.clear(), part.values.clear();
          for (Index i = task * in_part; i < std::min(rows, (task + 1) * in_part); ++i) {
            fill(i, sum);
            sum.move_to(part);
          }
        },
        [&](Index, int id) {
          const Sparse& part = workers[id]->part;
          const Index before = all.entries();
          if (before + part.entries() > most) throw TooFull();
          for (Index i = 1; i <= part.rows(); ++i) all.starts.push_back(before + part.starts[i]);
          all.columns.insert(all.columns.end(), part.columns.begin(), part.columns.end());
          all.values.insert(all.values.end(), part.values.begin(), part.values.end());
        },
        static_cast<int>(workers.size()));
  } catch (const TooFull&) {
    return std::nullopt;
  }
  return all;
}

Sparse transposed(const Sparse& matrix) {
  Sparse out{matrix.rows(), std::vector<Index>(matrix.cols + 1), Buffer<std::int32_t>(matrix.entries()),
             Buffer<double>(matrix.entries())};
  transpose(matrix.view(),
            PackedRows<double>{out.starts.data(), matrix.cols, out.columns.data(), out.values.data()});
  return out;
}

void multiply(const Sparse& matrix, const double* block, double* out, bool subtract, Team& team) {
  const Index tasks = matrix.entries() / kEntriesInTask + 1;
  const auto first_row = [&](Index task) {
    return std::lower_bound(matrix.starts.begin(), matrix.starts.end() - 1, task * kEntriesInTask) -
           matrix.starts.begin();
  };
  team.run(tasks, [&](Index task, int) {
    const std::int32_t* const columns = matrix.columns.data();
    const double* const values = matrix.values.data();
    for (Index i = first_row(task), last = first_row(task + 1); i < last; ++i) {
      // Two sums hide the latency of one.
      Doubles sums[2][kVectors];
      for (int v = 0; v < kVectors; ++v) sums[0][v] = sums[1][v] = 0.0;
      const auto add = [&](Index e, Doubles* sum) {
        for (int v = 0; v < kVectors; ++v)
          sum[v] = madd(Doubles(values[e]), Doubles::load(block + columns[e] * kBlock + v * Doubles::kLanes),
                        sum[v]);
      };
      Index e = matrix.starts[i];
      const Index end = matrix.starts[i + 1];
      for (; e + 1 < end; e += 2) add(e, sums[0]), add(e + 1, sums[1]);
      if (e < end) add(e, sums[0]);
      for (int v = 0; v < kVectors; ++v) {
        double* const cell = out + i * kBlock + v * Doubles::kLanes;
        const Doubles sum = sums[0][v] + sums[1][v];
        (subtract ? Doubles::load(cell) - sum : sum).store(cell);
      }
    }
  });
}

}  // namespace fastls
