#include "linear/moments/reader.hpp"

#include <cstdlib>

#include "runtime/unaligned.hpp"

#if defined(__GNUC__)
#define FASTLS_UNROLL_BY_4 _Pragma("GCC unroll 4")
#else
#define FASTLS_UNROLL_BY_4
#endif

namespace fastls {
namespace {

using simd::Doubles;
constexpr int kLanes = Doubles::kLanes;

alignas(kCacheLine) constexpr double kZeros[kMostPanelRows] = {};

// From here on, a 64-bit integer near the shift may not be a float64.
constexpr double kLargeShift = 0x1p52;

}  // namespace

PanelReader::PanelReader(const Rows& rows, const ColumnScaling& scaling, bool shifted)
    : PanelReader(rows, scaling, indices_below(rows.x.cols), shifted) {}

PanelReader::PanelReader(const Rows& rows, const ColumnScaling& scaling, std::vector<Index> features,
                         bool shifted)
    : rows_(rows), weight_scale_(scaling.weight_scale), columns_(std::move(features)) {
  const Index p = rows.x.cols;
  for (Index j = p; j < rows.width(); ++j) columns_.push_back(j);
  sources_.resize(round_up(width(), kStrip));
  for (auto* each : {&early_shift_, &scale_, &offset_, &offset_left_}) each->resize(sources_.size());
  adjacent_.resize(sources_.size() / kStrip);
  if (rows.x.sparse) panel_columns_.assign(p, -1);
  for (Index at = 0; at < width(); ++at) {
    const Index j = columns_[at];
    const Table& table = j < p ? rows.x : rows.y;
    const Index column = j < p ? j : j - p - 1;
    scale_[at] = scaling.scale[j];
    if (j == p) {
      offset_[at] = 1;
      continue;
    }
    if (table.sparse) {
      panel_columns_[j] = at;
    } else if (j < p && table.columns[j].places) {
      panel_columns_.resize(p, -1);
      panel_columns_[j] = at;
      const Index head = j - table.columns[j].place;
      if (variables_.empty() || variables_.back().head != head) variables_.push_back({head, at, at});
      variables_.back().last = at;
    } else {
      sources_[at] = &table.columns[column];
    }
    rounds_ |= sources_[at] && sources_[at]->rounds();
    if (sources_[at] && sources_[at]->rounds() && std::abs(scaling.shift[j]) >= kLargeShift) {
      early_shift_[at] = scaling.shift[j];
    } else if (table.sparse && table.sparse->values.rounds() && std::abs(scaling.shift[j]) >= kLargeShift) {
      early_shift_[at] = scaling.shift[j];
      offset_[at] = -scaling.shift[j] * scaling.scale[j];  // For the zeros that it does not store.
    } else {
      (shifted ? offset_ : offset_left_)[at] = -scaling.shift[j] * scaling.scale[j];
    }
    if (at % kStrip != 0) continue;
    Index run = 1;
    while (run < kStrip && at + run < width() && columns_[at + run] == j + run) ++run;
    adjacent_[at / kStrip] = table.adjacent_floats(column, run);
  }
  if (rows.count() > kMostPanelRows) {
    find_streams(rows.x);
    find_streams(rows.y);
    if (rows.weights) find_streams({rows.count(), 1, {*rows.weights}, std::nullopt});
  }
}

void PanelReader::find_streams(const Table& table) {
  for (Index j = 0; j < static_cast<Index>(table.columns.size());) {
    const Column& column = table.columns[j];
    const Index run = std::max<Index>({table.adjacent_floats(j, table.cols), table.indicators(j), 1});
    const Index bytes =
        std::min(column.stride, (column.places ? 1 : run) * (column.type == Type::f32 ? 4 : 8));
    // With wide gaps between the rows, a prefetch of the whole range would fetch mostly waste.
    // Narrow columns fill few lines, so noting them would cost more than it hides.
    if (column.stride > 2 && column.stride < bytes + Index{kCacheLine}) {
      streams_.push_back({column.data, column.stride, bytes});
    }
    j += run;
  }
}

void PanelReader::look_ahead(Index first, Index count, Lookahead& ahead) const {
  ahead.clear();
  if (count == 0) return;
  for (const Stream& stream : streams_) {
    ahead.add(stream.data + first * stream.stride, (count - 1) * stream.stride + stream.bytes);
  }
}

void PanelReader::read_weights(Index first, Index count, double* out) const {
  if (!rows_.weights) {
    std::fill_n(out, count, 1.0);
    return;
  }
  rows_.weights->read(first, count, out);
  for (Index i = 0; i < count; ++i) out[i] *= weight_scale_;
}

bool PanelReader::read_rests(Index j, double bound, Index first, Index count, double* out) const {
  if (early_shift_[j] == 0 && bound + std::fabs(offset_left_[j]) < kLargeShift * scale_[j]) return false;
  if (!sources_[j] || !sources_[j]->rounds() ||
      !sources_[j]->read_rests(early_shift_[j], first, count, out)) {
    return false;
  }
  for (Index i = 0; i < count; ++i) out[i] *= scale_[j];
  return true;
}

void PanelReader::read_source(Index j, Index first, Index count, double* out) const {
  const Column& source = *sources_[j];
  early_shift_[j] == 0 ? source.read(first, count, out)
                       : source.read_less(early_shift_[j], first, count, out);
}

// For row-major input: one vector load a row, and scalar loads for the strip's other columns.
template <class T>
void PanelReader::read_across(Index strip, Index first, Index count, double* out) const {
  const Index head = strip * kStrip, adjacent = adjacent_[strip];
  const Index stride = sources_[head]->stride;
  const char* const start = sources_[head]->data + first * stride;
  // A load past the adjacent columns reads into later rows, and so is safe while enough of those follow.
  const Index excess = (kStrip - adjacent) * Index{sizeof(T)};
  const Index safe_rows = excess == 0                  ? rows_.count()
                          : stride >= Index{sizeof(T)} ? rows_.count() - kStrip
                                                       : 0;
  const Index fast = std::clamp<Index>(safe_rows - first, 0, count);

  for (int lane = 0; lane < kStrip; lane += kLanes) {
    const Doubles scale = Doubles::load(&scale_[head + lane]), offset = Doubles::load(&offset_[head + lane]);
    const Doubles wanted = less(simd::lane_numbers(), static_cast<double>(adjacent - lane));
    FASTLS_UNROLL_BY_4
    for (Index i = 0; i < fast; ++i) {
      const Doubles values = simd::load_as_doubles<T>(start + i * stride + lane * Index{sizeof(T)});
      madd(values & wanted, scale, offset).store(out + i * kStrip + lane);
    }
  }
  read_lanes(strip, adjacent, fast, first, count, out);
}

// One value at a time, apart from the first `done` rows of the adjacent columns and of those with no source.
void PanelReader::read_lanes(Index strip, Index adjacent, Index done, Index first, Index count,
                             double* out) const {
  const Index head = strip * kStrip;
  for (int lane = 0; lane < kStrip; ++lane) {
    const Column* const source = sources_[head + lane];
    const Index from = source && lane >= adjacent ? 0 : done;
    const double scale = scale_[head + lane], offset = offset_[head + lane];
    if (source && source->type == Type::f64) {
      const char* const data = source->data + first * source->stride;
      const Index step = source->stride;
      FASTLS_UNROLL_BY_4
      for (Index i = from; i < count; ++i)
        out[i * kStrip + lane] = madd(load_unaligned<double>(data + i * step), scale, offset);
    } else if (from < count) {
      double converted[kMostPanelRows];
      if (source) read_source(head + lane, first + from, count - from, converted + from);
      const double* const values = source ? converted : kZeros;
      FASTLS_UNROLL_BY_4
      for (Index i = from; i < count; ++i) out[i * kStrip + lane] = madd(values[i], scale, offset);
    }
  }
}

// For any other input: transposes squares of consecutive values, converting a column first if it must.
void PanelReader::read_down(Index strip, Index first, Index count, double* out) const {
  alignas(kCacheLine) double converted[kLanes][kMostPanelRows];
  for (Index head = strip * kStrip; head < (strip + 1) * kStrip; head += kLanes, out += kLanes) {
    const char* columns[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      const Column* const source = sources_[head + lane];
      if (source && source->type == Type::f64 && source->stride == 8) {
        columns[lane] = source->data + first * 8;
        continue;
      }
      if (source) read_source(head + lane, first, count, converted[lane]);
      columns[lane] = reinterpret_cast<const char*>(source ? converted[lane] : kZeros);
    }
    const Doubles scale = Doubles::load(&scale_[head]), offset = Doubles::load(&offset_[head]);
    Index i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      Doubles square[kLanes];
      FASTLS_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        square[lane] = simd::load_as_doubles<double>(columns[lane] + i * 8);
      simd::transpose(square);
      FASTLS_UNROLL
      for (int row = 0; row < kLanes; ++row) madd(square[row], scale, offset).store(out + (i + row) * kStrip);
    }
    for (; i < count; ++i) {
      for (int lane = 0; lane < kLanes; ++lane) {
        out[i * kStrip + lane] =
            madd(load_unaligned<double>(columns[lane] + i * 8), scale_[head + lane], offset_[head + lane]);
      }
    }
  }
}

void PanelReader::scatter(Index first, Index count, Panel& panel, Index at, Strips strips) const {
  const SparseRows& x = *rows_.x.sparse;
  for (Index i = 0; i < count; ++i) {
    const Index end = x.starts[first + i + 1];
    for (Index e = x.starts[first + i]; e < end; ++e) {
      const Index j = panel_columns_[x.columns[e]];
      if (j >= strips.end * kStrip) break;
      if (j < strips.first * kStrip) continue;
      double& cell = *panel.at(at + i, j);
      if (early_shift_[j] == 0) {
        cell = madd(x.values[e], scale_[j], offset_[j]);
      } else {
        x.values.read_less(early_shift_[j], e, 1, &cell);
        cell *= scale_[j];
      }
    }
  }
}

void PanelReader::scatter_levels(const Variable& variable, Index first, Index count, Panel& panel, Index at,
                                 Strips strips) const {
  const Index lowest = strips.first * kStrip, end = strips.end * kStrip;
  if (variable.last < lowest || variable.first >= end) return;
  const Column& codes = rows_.x.columns[variable.head];
  std::int32_t places[kMostPanelRows];
  codes.read_places(first, count, places);
  double numbers[kMostPanelRows];
  const std::optional<Column> multiplier = codes.multiplier();
  if (multiplier) {
    multiplier->read(first, count, numbers);
    if (!std::all_of(numbers, numbers + count, [](double value) { return std::isfinite(value); }))
      throw NotFinite();
  }
  const Index* const columns = &panel_columns_[variable.head];
  const double *const scales = scale_.data(), *const offsets = offset_.data();
  double* const top = panel.at(at, 0);
  const std::size_t stride = panel.strip_stride();
  double unused = 0;
  for (Index i = 0; i < count; ++i) {
    // No branch may depend on the level: a row without a column writes elsewhere.
    const Index found = columns[std::max(places[i], 0)] | (places[i] >> 31);
    const bool wanted = static_cast<std::size_t>(found - lowest) < static_cast<std::size_t>(end - lowest);
    const auto j = static_cast<std::size_t>(std::max<Index>(found, 0));
    double* const cells[] = {&unused, top + j / kStrip * stride + i * kStrip + j % kStrip};
    *cells[wanted] = madd(multiplier ? numbers[i] : 1, scales[j], offsets[j]);
  }
}

void PanelReader::read(Index first, Index count, Panel& panel, Index at, Strips strips) const {
  for (Index strip = strips.first; strip < strips.end; ++strip) {
    double* const out = panel.at(at, strip * kStrip);
    const Column* const head = sources_[strip * kStrip];
    if (std::count(&sources_[strip * kStrip], &sources_[strip * kStrip] + kStrip, nullptr) >=
        kStrip * 3 / 4) {
      for (int lane = 0; lane < kStrip; lane += kLanes) {
        const Doubles offset = Doubles::load(&offset_[strip * kStrip + lane]);
        for (Index i = 0; i < count; ++i) offset.store(out + i * kStrip + lane);
      }
      read_lanes(strip, 0, count, first, count, out);
    } else if (adjacent_[strip] == 0 || (adjacent_[strip] == 1 && std::abs(head->stride) <= 8)) {
      read_down(strip, first, count, out);
    } else if (head->type == Type::f64) {
      read_across<double>(strip, first, count, out);
    } else {
      read_across<float>(strip, first, count, out);
    }
  }
  if (rows_.x.sparse && features() > 0) scatter(first, count, panel, at, strips);
  for (const Variable& variable : variables_) scatter_levels(variable, first, count, panel, at, strips);
}

}  // namespace fastls
