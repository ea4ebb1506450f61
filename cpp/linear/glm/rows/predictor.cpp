#include "linear/glm/rows/predictor.hpp"

#include "kernels/vectors.hpp"

namespace fastls::glm {
namespace {

using simd::Doubles;
constexpr int kLanes = Doubles::kLanes;

// A panel's values: with the block's other arrays they fit the first-level cache, if the rows are short.
constexpr Index kPanelValues = 3072, kLeastPanelRows = 32;
// A chunk has this many entries for each slot, to hide the merge of its sums, and this many at least.
constexpr Index kEntriesForSlot = 3, kLeastEntries = 16384, kMostChunks = 64;
// Up to so many indicators of a categorical column count as few.
constexpr Index kFewLevels = kLanes;
// A pass hears Ctrl-C after so many blocks.
constexpr Index kPolledBlocks = 64;

// η += panel · coef, a vector of rows at a time.
void multiply_panel(const Panel& panel, Index strips, Index count, const double* coef, double* eta,
                    Lookahead::Cursor cursor, Index steps) {
  for (Index first = 0; first < count; first += kLanes) {
    Doubles totals[kLanes];
    FASTLS_UNROLL
    for (int i = 0; i < kLanes; ++i) totals[i] = 0.0;
    for (Index step = 0; step < steps; ++step) cursor.step();
    for (Index j = 0; j < strips * kStrip; j += kLanes) {
      const Doubles factor = Doubles::load(coef + j);
      const double* const z = panel.at(first, j);
      FASTLS_UNROLL
      for (int i = 0; i < kLanes; ++i) totals[i] = madd(Doubles::load(z + i * kStrip), factor, totals[i]);
    }
    simd::transpose(totals);
    FASTLS_UNROLL
    for (int i = 1; i < kLanes; ++i) totals[0] += totals[i];
    (Doubles::load(eta + first) + totals[0]).store(eta + first);
  }
}

// out[i] += Σ_j z[i · across + j · down] · right[j], for kStrip rows of `out`; rows have `stride` entries.
void add_tile(const double* z, Index across, Index down, Index depth, const double* right, Index stride,
              double* out) {
  for (Index k = 0; k < stride; k += kLanes) {
    Doubles totals[kStrip];
    FASTLS_UNROLL
    for (int i = 0; i < kStrip; ++i) totals[i] = Doubles::load(out + i * stride + k);
    for (Index j = 0; j < depth; ++j) {
      const Doubles factor = Doubles::load(right + j * stride + k);
      FASTLS_UNROLL
      for (int i = 0; i < kStrip; ++i) totals[i] = madd(Doubles(z[i * across + j * down]), factor, totals[i]);
    }
    FASTLS_UNROLL
    for (int i = 0; i < kStrip; ++i) totals[i].store(out + i * stride + k);
  }
}

FASTLS_INLINE Doubles has_level(const double* places, Index level) {
  return less(abs(Doubles::load(places) - static_cast<double>(level)), 0.5);
}

// out += factor · x, for whole vectors.
FASTLS_INLINE void add_vectors(double* out, double factor, const double* x, Index stride) {
  for (Index k = 0; k < stride; k += kLanes)
    madd(Doubles(factor), Doubles::load(x + k), Doubles::load(out + k)).store(out + k);
}

// Calls visit(i, columns, values, size) for each row of a block, whose first entry is values[0].
template <class Visit>
FASTLS_INLINE void for_sparse_rows(const SparseRows& x, Index first, Index count, const double* values,
                                   Visit visit) {
  const auto each = [&](const auto* columns) FASTLS_INLINE_LAMBDA {
    const Index origin = x.starts[first];
    for (Index i = 0, start = origin; i < count; ++i) {
      const Index end = x.starts[first + i + 1];
      visit(i, columns + start, values + (start - origin), end - start);
      start = end;
    }
  };
  x.columns.wide ? each(static_cast<const std::int64_t*>(x.columns.data))
                 : each(static_cast<const std::int32_t*>(x.columns.data));
}

}  // namespace

Predictor::Predictor(const Table& x, const Vector& shift, Index classes, Team& team)
    : rows_{x, {x.rows, 0, {}, std::nullopt}, std::nullopt},
      classes_(classes),
      stride_(classes == 1 ? 1 : round_up(classes, kLanes)),
      team_(team),
      slot_of_(indices_below(x.cols + 1)) {
  std::vector<Index> dense;
  for (Index j = 0; j < x.cols && !x.sparse; ++j) {
    if (x.columns[j].places) continue;
    slot_of_[j] = static_cast<Index>(dense.size());
    dense.push_back(j);
  }
  strips_ = ceil_div(static_cast<Index>(dense.size()), kStrip);
  slots_ = x.sparse ? x.cols : strips_ * kStrip;
  for (Index j = 0; j < x.cols && !x.sparse; ++j) {
    const Column& column = rows_.x.columns[j];
    if (!column.places) continue;
    if (column.place == 0) {
      const bool few = classes == 1 && !column.multiplier() && x.indicators(j) <= kFewLevels;
      variables_.insert(few ? variables_.begin() + first_many_++ : variables_.end(),
                        {&column, column.multiplier(), ++slots_, few ? x.indicators(j) : 0});
    }
    slot_of_[j] = slots_++;
  }
  slot_of_.back() = slots_++;
  if (strips_ > 0) {
    ColumnScaling scaling{shift, Vector(x.cols + 1, 1.0)};
    scaling.shift.push_back(0);
    reader_.emplace(rows_, scaling, dense, true);
    block_rows_ =
        std::clamp(round_up(kPanelValues / (strips_ * kStrip), kStrip), kLeastPanelRows, kMostPanelRows);
  }
  require_memory(8.0 * static_cast<double>(slots_ * stride_) * (2 * team.size() + 12), "the coefficients");
  coef_.resize(slots_ * stride_);
  divide_rows(x.entries() + 4 * x.rows);
}

Predictor::Predictor(Index rows, Team& team) : by_row_(true), team_(team) {
  rows_.x.rows = rows;
  divide_rows(4 * rows);
}

void Predictor::divide_rows(Index entries) {
  const Index most = entries / std::max(kEntriesForSlot * slots_, kLeastEntries);
  // A power of two shares out evenly among the usual numbers of threads.
  Index chunks = 1;
  while (2 * chunks <= std::min(most, kMostChunks)) chunks *= 2;
  chunk_rows_ = round_up(ceil_div(rows_.count() + 1, chunks), kStrip);
  workers_.resize(std::min<Index>(chunks, 2 * team_.size() - 1));
}

void Predictor::read(Index first, Index count, Worker& worker) const {
  if (reader_) {
    reader_->read(first, count, *worker.panel, 0, {0, strips_});
    reader_->look_ahead(first + count, std::min(count, rows_.count() - first - count), worker.ahead);
  }
  for (std::size_t v = 0; v < variables_.size(); ++v) {
    const Variable& variable = variables_[v];
    variable.head->read_places(first, count, &worker.places[v * kMostPanelRows]);
    if (variable.few)
      std::copy_n(&worker.places[v * kMostPanelRows], count, &worker.multipliers[v * kMostPanelRows]);
    if (variable.multiplier) variable.multiplier->read(first, count, &worker.multipliers[v * kMostPanelRows]);
  }
  if (const auto& x = rows_.x.sparse) {
    const Index start = x->starts[first], size = x->starts[first + count] - start;
    worker.values.resize(std::max<std::size_t>(worker.values.size(), size));
    x->values.read(start, size, worker.values.data());
  }
}

void Predictor::multiply(Index first, Index count, Worker& worker) const {
  double* __restrict const eta = worker.eta.data();
  const double *const coef = coef_.data(), *const intercept = coef + (slots_ - 1) * stride_;
  const Index stride = stride_, padded = round_up(count, kStrip);
  if (stride == 1) {
    std::fill_n(eta, padded, *intercept);
    if (reader_) {
      const Index groups = ceil_div(count, kLanes), steps = worker.ahead.steps_needed(groups);
      multiply_panel(*worker.panel, strips_, count, coef, eta, worker.ahead.spread_over(groups * steps),
                     steps);
    }
  } else {
    for (Index i = 0; i < padded; ++i) std::copy_n(intercept, stride, eta + i * stride);
    for (Index j = 0; j < strips_ * kStrip; j += kStrip) {
      for (Index i = 0; i < count; i += kStrip)
        add_tile(worker.panel->at(i, j), kStrip, 1, kStrip, coef + j * stride, stride, eta + i * stride);
    }
  }
  for (std::size_t v = 0; v < variables_.size(); ++v) {
    const std::int32_t* const places = &worker.places[v * kMostPanelRows];
    const double *const own = coef + variables_[v].slot * stride, *const values =
                                                                      &worker.multipliers[v * kMostPanelRows];
    if (variables_[v].few) {
      for (Index level = 0; level < variables_[v].few; ++level) {
        const Doubles effect = own[level];
        for (Index i = 0; i < padded; i += kLanes)
          (Doubles::load(eta + i) + (effect & has_level(values + i, level))).store(eta + i);
      }
    } else if (stride == 1) {
      for (Index i = 0; i < count; ++i) eta[i] += values[i] * own[places[i]];
    } else {
      for (Index i = 0; i < count; ++i)
        add_vectors(eta + i * stride, values[i], own + places[i] * stride, stride);
    }
  }
  if (!rows_.x.sparse) return;
  for_sparse_rows(*rows_.x.sparse, first, count, worker.values.data(),
                  [=](Index i, const auto* columns, const double* values, Index size) FASTLS_INLINE_LAMBDA {
                    if (stride > 1) {
                      for (Index e = 0; e < size; ++e)
                        add_vectors(eta + i * stride, values[e], coef + columns[e] * stride, stride);
                      return;
                    }
                    double even = 0, odd = size % 2 ? values[size - 1] * coef[columns[size - 1]] : 0;
                    for (Index e = 0; e + 1 < size; e += 2)
                      even += values[e] * coef[columns[e]], odd += values[e + 1] * coef[columns[e + 1]];
                    eta[i] += even + odd;
                  });
}

void Predictor::add_transposed(Index first, Index count, Worker& worker, bool squared) const {
  double* __restrict const r = worker.residual.data();
  double* const sums = worker.sums.data();
  const Index stride = stride_, padded = round_up(count, kStrip);
  std::fill(r + count * stride, r + padded * stride, 0.0);
  if (squared) {
    for (double& value : worker.values) value *= value;
    for (std::size_t e = first_many_ * kMostPanelRows; e < worker.multipliers.size(); ++e)
      worker.multipliers[e] *= worker.multipliers[e];
    for (Index j = 0; j < strips_ * kStrip; j += kStrip) {
      double* const z = worker.panel->at(0, j);
      for (Index e = 0; e < count * kStrip; ++e) z[e] *= z[e];
    }
  }
  double* const intercept = sums + (slots_ - 1) * stride;
  if (stride == 1) {
    Doubles total = 0.0;
    for (Index i = 0; i < padded; i += kLanes) total += Doubles::load(r + i);
    *intercept += sum(total);
    for (Index j = 0; j < strips_ * kStrip; j += kLanes) {
      const double* weight = r;
      const auto add = [&](Doubles z, Doubles so_far) { return madd(z, Doubles(*weight++), so_far); };
      (Doubles::load(sums + j) + sum_down(*worker.panel, j, count, add)).store(sums + j);
    }
    for (std::size_t v = 0; v < first_many_; ++v) {
      for (Index level = 0; level < variables_[v].few; ++level) {
        total = 0.0;
        for (Index i = 0; i < padded; i += kLanes)
          total += Doubles::load(r + i) & has_level(&worker.multipliers[v * kMostPanelRows + i], level);
        sums[variables_[v].slot + level] += sum(total);
      }
    }
    // Row by row, so that equal levels in consecutive rows do not wait for each other's sums.
    const std::size_t size = variables_.size();
    for (Index i = 0; size > first_many_ && i < padded; i += 2) {
      for (std::size_t v = first_many_, at = v * kMostPanelRows + i; v < size; ++v, at += kMostPanelRows) {
        double* const own = sums + variables_[v].slot;
        own[worker.places[at]] += worker.multipliers[at] * r[i];
        own[worker.places[at + 1]] += worker.multipliers[at + 1] * r[i + 1];
      }
    }
  } else {
    for (Index j = 0; j < strips_ * kStrip; j += kStrip)
      add_tile(worker.panel->at(0, j), 1, kStrip, count, r, stride, sums + j * stride);
    for (Index i = 0; i < count; ++i) {
      add_vectors(intercept, 1, r + i * stride, stride);
      for (std::size_t v = 0, at = i; v < variables_.size(); ++v, at += kMostPanelRows)
        add_vectors(sums + (variables_[v].slot + worker.places[at]) * stride, worker.multipliers[at],
                    r + i * stride, stride);
    }
  }
  if (!rows_.x.sparse) return;
  for_sparse_rows(*rows_.x.sparse, first, count, worker.values.data(),
                  [=](Index i, const auto* columns, const double* values, Index size) FASTLS_INLINE_LAMBDA {
                    if (const double factor = r[i]; stride == 1) {
                      for (Index e = 0; e < size; ++e) sums[columns[e]] += factor * values[e];
                    } else {
                      for (Index e = 0; e < size; ++e)
                        add_vectors(sums + columns[e] * stride, values[e], r + i * stride, stride);
                    }
                  });
}

Totals Predictor::sweep(const double* coef, double* gradient, const Visit& visit, bool squared) {
  const Index features = by_row_ ? 0 : static_cast<Index>(slot_of_.size());
  for (Index j = 0; coef && j < features; ++j) {
    for (Index k = 0; k < classes_; ++k) coef_[slot_of_[j] * stride_ + k] = coef[j * classes_ + k];
  }
  sums_.assign(gradient ? slots_ * stride_ : 0, 0.0);
  Totals totals;
  const auto take_chunk = [&](Index chunk, int id) {
    Worker& worker = workers_[id];
    if (worker.eta.empty()) {
      for (auto* each : {&worker.eta, &worker.residual, &worker.scratch})
        each->resize(kMostPanelRows * stride_);
      worker.places.resize(variables_.size() * kMostPanelRows);
      worker.multipliers.assign(worker.places.size(), 1.0);
      if (reader_) worker.panel.emplace(reader_->width(), block_rows_);
    }
    worker.sums.assign(sums_.size(), 0.0);
    worker.totals = {};
    const Index end = std::min(rows_.count(), (chunk + 1) * chunk_rows_);
    for (Index first = chunk * chunk_rows_, blocks = 1; first < end; first += block_rows_, ++blocks) {
      if (blocks % kPolledBlocks == 0) team_.poll();
      const Index count = std::min(block_rows_, end - first);
      if (coef || gradient) read(first, count, worker);
      if (coef)
        by_row_ ? void(std::copy_n(coef + first, count, worker.eta.data())) : multiply(first, count, worker);
      worker.totals +=
          visit({first, count, worker.eta.data(), worker.residual.data(), worker.scratch.data()});
      if (!gradient) continue;
      by_row_ ? void(std::copy_n(worker.residual.data(), count, gradient + first))
              : add_transposed(first, count, worker, squared);
    }
  };
  const auto merge = [&](Index, int id) {
    totals += workers_[id].totals;
    add_multiple(sums_.data(), 1.0, workers_[id].sums.data(), static_cast<Index>(sums_.size()));
  };
  team_.reduce(ceil_div(rows_.count(), chunk_rows_), take_chunk, merge, static_cast<int>(workers_.size()));
  for (Index j = 0; gradient && j < features; ++j) {
    for (Index k = 0; k < classes_; ++k) gradient[j * classes_ + k] = sums_[slot_of_[j] * stride_ + k];
  }
  return totals;
}

Vector typical_values(const Rows& rows) {
  // Unlike a mean, the median of a few rows ignores an outlier, and leaves a constant column exactly zero.
  constexpr Index kSampleRows = 7;
  const Index n = rows.count();
  std::vector<Index> sample;
  for (Index s = 0, row = 0; s < kSampleRows; ++s, ++row) {
    row = std::max(row, s * n / kSampleRows);
    while (row < n && rows.weights && (*rows.weights)[row] == 0) ++row;
    if (row < n) sample.push_back(row);
  }
  Vector typical(rows.x.cols), values;
  for (Index j = 0; j < rows.x.cols && !rows.x.sparse && !sample.empty(); ++j) {
    if (rows.x.columns[j].places) continue;
    values.clear();
    for (const Index row : sample) {
      if (!std::isfinite(values.emplace_back(rows.x.columns[j][row]))) throw NotFinite();
    }
    std::sort(values.begin(), values.end());
    typical[j] = values[values.size() / 2];
  }
  return typical;
}

}  // namespace fastls::glm
