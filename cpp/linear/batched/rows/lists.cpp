#include "linear/batched/rows/lists.hpp"

#include <cstring>
#include <numeric>

#include "runtime/memory.hpp"
#include "runtime/unaligned.hpp"

namespace fastls {
namespace {

constexpr Index kRowsInPoll = Index{1} << 20;

Index size_of(Type type) {
  if (type == Type::f64 || type == Type::i64 || type == Type::u64) return 8;
  if (type == Type::f32 || type == Type::i32 || type == Type::u32) return 4;
  return type == Type::f16 || type == Type::i16 || type == Type::u16 ? 2 : 1;
}

template <std::size_t kSize>
void pick(const Column& column, RowList list, char* out) {
  const char* const data = column.data;
  const Index stride = column.stride;
  for (Index i = 0; i < list.count; ++i) std::memcpy(out + i * kSize, data + list[i] * stride, kSize);
}

// The same type of values, side by side at `data`.
Column packed(Column column, const char* data) {
  column.data = data;
  column.stride = size_of(column.type);
  return column;
}

// Copies the listed values as they are stored.
Column gather(const Column& column, RowList list, char* out) {
  const Index size = size_of(column.type);
  (size == 8 ? pick<8> : size == 4 ? pick<4> : size == 2 ? pick<2> : pick<1>)(column, list, out);
  return packed(column, out);
}

void keep_rest(const Column& column, Index row, double value, double* rest) {
  *rest = 0;
  if (std::abs(value) >= 0x1p53) column.read_less(value, row, 1, rest);
}

void copy_column(const Column& column, RowList list, double* out, double* rests, Index stride) {
  if (list.order && column.type == Type::f64) {
    const char* const data = column.data;
    const Index bytes = column.stride;
    for (Index i = 0; i < list.count; ++i) out[i * stride] = load_unaligned<double>(data + list[i] * bytes);
    return;
  }
  char stored[kRowsInCopy * sizeof(double)];
  const Column values = list.order ? gather(column, list, stored) : column.strided(list.first);
  values.read(0, list.count, out, stride);
  if (!rests || !values.rounds()) return;
  for (Index i = 0; i < list.count; ++i) keep_rest(values, i, out[i * stride], rests + i * stride);
}

void copy_sparse_row(const Table& table, Index row, double* out, double* rests, Index stride) {
  const SparseRows& x = *table.sparse;
  if (!x.values.rounds()) rests = nullptr;
  for (Index j = 0; j < table.cols; ++j) out[j * stride] = 0;
  for (Index j = 0; rests && j < table.cols; ++j) rests[j * stride] = 0;
  for (Index e = x.starts[row]; e < x.starts[row + 1]; ++e) {
    const Index at = x.columns[e] * stride;
    out[at] = x.values[e];
    if (rests) keep_rest(x.values, e, out[at], rests + at);
  }
}

}  // namespace

GroupIndex::GroupIndex(const std::int32_t* codes, Index n, Index groups, Team& team) {
  require_memory(32.0 * static_cast<double>(groups), "the index of the groups");
  firsts_.resize(groups);
  counts_.resize(groups);
  bool scattered = false;
  for (Index row = 0, next_poll = 0; row < n;) {
    if (row >= next_poll) {
      team.poll();
      next_poll = row + kRowsInPoll;
    }
    const Index first = row, code = codes[row];
    if (code < 0 || code >= groups) throw std::invalid_argument("a group's code is out of range");
    while (++row < n && codes[row] == code) continue;
    scattered |= counts_[code] > 0;
    firsts_[code] = first;
    counts_[code] += row - first;
  }
  if (!scattered) return;
  require_memory(8.0 * static_cast<double>(n), "the index of the groups");
  order_.resize(n);
  std::partial_sum(counts_.begin(), counts_.end(), firsts_.begin());
  for (Index row = n - 1; row >= 0; --row) {
    if (row % kRowsInPoll == 0) team.poll();
    order_[--firsts_[codes[row]]] = row;
  }
}

std::vector<Index> GroupIndex::by_length(Index most) const {
  const Index cap = std::min(*std::max_element(counts_.begin(), counts_.end()), most + 1);
  const auto bucket = [&](Index count) { return cap - std::min(count, cap); };
  std::vector<Index> places(cap + 2), groups(counts_.size());
  for (const Index count : counts_) ++places[bucket(count) + 1];
  std::partial_sum(places.begin(), places.end(), places.begin());
  for (std::size_t g = 0; g < counts_.size(); ++g)
    groups[places[bucket(counts_[g])]++] = static_cast<Index>(g);
  return groups;
}

void copy_rows(const Rows& rows, RowList list, double* out, double* rests, Index row_stride,
               Index column_stride) {
  if (list.count == 0) return;
  const Index p = rows.x.cols;
  const auto rests_at = [rests](Index offset) { return rests ? rests + offset : nullptr; };
  for (Index i = 0; rows.x.sparse && i < list.count; ++i) {
    copy_sparse_row(rows.x, list[i], out + i * row_stride, rests_at(i * row_stride), column_stride);
  }
  for (Index j = rows.x.sparse ? p : 0; j < p + rows.y.cols; ++j) {
    copy_column(j < p ? rows.x.columns[j] : rows.y.columns[j - p], list, out + j * column_stride,
                rests_at(j * column_stride), row_stride);
  }
  out += (p + rows.y.cols) * column_stride;
  if (rows.weights) return copy_column(*rows.weights, list, out, nullptr, row_stride);
  for (Index i = 0; i < list.count; ++i) out[i * row_stride] = 1;
}

void screen_rows(const ManyFits& job, Index count, double* values, Index row_stride, Index column_stride) {
  const Index end = job.rows.width() * column_stride;
  for (Index i = 0; i < count; ++i, values += row_stride) {
    bool missing = false;
    for (Index e = 0; e < end; e += column_stride) {
      if (std::isfinite(values[e])) continue;
      if (job.missing == Missing::raise || std::isinf(values[e])) throw NotFinite();
      missing = true;
    }
    for (Index e = 0; missing && e < end; e += column_stride) values[e] = 0;
  }
}

std::vector<Index> counted_places(const ManyFits& job, RowList list) {
  const Index width = job.rows.width();
  std::vector<double> values(kRowsInCopy * width);
  std::vector<Index> places;
  Team team(0);
  for (Index done = 0; done < list.count; done += kRowsInCopy) {
    const RowList few = list.part(done, kRowsInCopy);
    copy_rows(job.rows, few, values.data(), nullptr, width, 1);
    screen_rows(job, few.count, values.data(), width, 1);
    for (Index i = 0; i < few.count; ++i) {
      if (values[(i + 1) * width - 1] > 0) places.push_back(done + i);
    }
    team.poll();
  }
  return places;
}

RowSubset::RowSubset(const Rows& all, RowList list) : rows(all) {
  const Index n = rows.x.rows = rows.y.rows = list.count;
  const Index room = n * Index{sizeof(double)};
  // The columns to fill, each with its source.
  std::vector<std::pair<Column*, Column>> columns;
  for (Table* table : {&rows.x, &rows.y}) {
    for (Column& column : table->columns) columns.emplace_back(&column, column);
  }
  if (rows.weights) columns.emplace_back(&*rows.weights, *rows.weights);
  if (!copies(all, list)) {
    for (const auto& [column, source] : columns) *column = source.strided(list.first);
    return;
  }

  require_memory(static_cast<double>(room) * static_cast<double>(all.width()), "a copy of some rows");
  bytes_.resize(room * all.width());
  char* const dense = bytes_.data() + (all.x.sparse ? room * all.x.cols : 0);
  // Column by column, a copy reads its rows many times, so it takes as many as stay in the cache.
  for (Index done = 0; done < n; done += kRowsInCopy) {
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const auto& [column, source] = columns[c];
      // A variable's indicators share its codes.
      const bool shared = source.places && source.place > 0;
      *column = packed(source, shared ? columns[c - 1].first->data : dense + c * room);
      if (!shared) gather(source, list.part(done, kRowsInCopy), dense + c * room + done * column->stride);
    }
  }
  if (!all.x.sparse) return;
  const SparseRows& x = *all.x.sparse;
  const Index size = size_of(x.values.type);
  rows.x.sparse.reset();
  for (Index j = 0; j < all.x.cols; ++j) rows.x.columns.push_back(packed(x.values, bytes_.data() + j * room));
  for (Index i = 0; i < n; ++i) {
    for (Index e = x.starts[list[i]]; e < x.starts[list[i] + 1]; ++e) {
      std::memcpy(&bytes_[x.columns[e] * room + i * size], x.values.data + e * x.values.stride, size);
    }
  }
}

}  // namespace fastls
