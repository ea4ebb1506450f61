#include "linear/moments/entries.hpp"

#include "runtime/unaligned.hpp"

namespace fastls {
namespace {

using simd::Doubles;
constexpr int kLanes = Doubles::kLanes, kBits = 64;

// Bit j says whether value j of `count` is not zero, where kLanes ≤ count ≤ kBits.
template <class T>
FASTLS_INLINE std::uint64_t nonzero_floats(const char* values, int count) {
  const auto part = [&](int j) {
    return std::uint64_t{simd::nonzero_lanes(simd::load_as_doubles<T>(values + j * sizeof(T)))} << j;
  };
  std::uint64_t bits = part(count - kLanes);
  for (int j = 0; j < count - kLanes; j += kLanes) bits |= part(j);
  return bits;
}

bool is_bool_run(const Column& column) {
  return column.type == Type::boolean && column.stride == 1 && !column.places;
}

// Exchanges bit j of word i with bit i of word j, by halves of ever smaller squares.
template <int Half = kBits / 2>
FASTLS_INLINE void transpose_bits(std::uint64_t* words) {
  constexpr std::uint64_t kLower = ~std::uint64_t{0} / ((std::uint64_t{1} << Half) + 1);
  for (int first = 0; first < kBits; first += 2 * Half) {
    for (int i = first; i < first + Half; ++i) {
      const std::uint64_t change = ((words[i] >> Half) ^ words[i + Half]) & kLower;
      words[i] ^= change << Half;
      words[i + Half] ^= change;
    }
  }
  if constexpr (Half > 1) transpose_bits<Half / 2>(words);
}

}  // namespace

EntryReader::EntryReader(const Table& table, const std::vector<Index>& columns)
    : table_(table), wanted_(table.cols) {
  for (const Index j : columns) wanted_[j] = 1;
  const auto count_wanted = [&](Index first, Index end) {
    return std::count(wanted_.begin() + first, wanted_.begin() + end, 1);
  };
  for (Index j = 0, run = 0; j < table.cols && !table.sparse; j += run) {
    const auto column = static_cast<std::int32_t>(j);
    if ((run = table.indicators(j)) > 0) {
      if (count_wanted(j, j + run) > 0) sources_.push_back({Source::variable, column}), ++room_;
    } else if ((run = table.adjacent_floats(j, table.cols)) >= kLanes) {
      room_ += count_wanted(j, j + run);
      for (Index first = j; first < j + run; first += kBits) {
        // A short last part starts early, so that no load passes the row's end.
        const Index end = std::min(first + kBits, j + run), start = std::min(first, end - kLanes);
        Source source{Source::floats, static_cast<std::int32_t>(start), static_cast<int>(end - start)};
        for (Index e = first; e < end; ++e)
          source.wanted |= static_cast<std::uint64_t>(wanted_[e]) << (e - start);
        if (source.wanted) sources_.push_back(source);
      }
    } else if (is_bool_run(table.columns[j])) {
      Source source{Source::bools, column};
      for (run = 0; run < kBits && j + run < table.cols && is_bool_run(table.columns[j + run]); ++run)
        source.wanted |= static_cast<std::uint64_t>(wanted_[j + run]) << run;
      room_ += count_wanted(j, j + run);
      if (source.wanted) sources_.push_back(source);
    } else {
      run = 1;
      if (wanted_[j]) sources_.push_back({Source::single, column}), ++room_;
    }
  }
}

template <class T>
void EntryReader::read_floats(const Source& source, Index first, Index count, Entries& out) const {
  const Column& head = table_.columns[source.column];
  const Index stride = head.stride;
  const Source own = source;
  std::int32_t* const columns = out.columns.data();
  double* const values = out.values.data();
  // All the masks come first, so that the loads need not wait for the branches on their bits.
  std::uint64_t masks[kMostPanelRows];
  const char* row = head.data + first * stride;
  const Index half = own.width * Index{sizeof(T)} / 2;
  for (Index i = 0; i < count; ++i) {
    // Half of the next rows are fetched here, so that the caller has the time to fetch the rest.
    for (Index byte = 0; byte < half; byte += kCacheLine)
      simd::prefetch<2>(row + (count + i) * stride + byte);
    masks[i] = nonzero_floats<T>(row + i * stride, own.width) & own.wanted;
  }
  bool ones = true;
  for (Index i = 0; i < count; ++i, row += stride) {
    Index at = out.end[i];
    for (std::uint64_t bits = masks[i]; bits; bits &= bits - 1, ++at) {
      const int j = simd::lowest_bit(bits);
      columns[at] = own.column + j;
      ones &= (values[at] = load_unaligned<T>(row + j * sizeof(T))) == 1;
    }
    out.end[i] = at;
  }
  out.ones &= ones;
}

// A column has few entries in 64 rows, and never the same number. A row's number varies less.
void EntryReader::read_bools(const Source& source, Index first, Index count, Entries& out) const {
  const std::int32_t head = source.column;
  std::int32_t* const columns = out.columns.data();
  double* const values = out.values.data();
  for (Index done = 0; done < count; done += kBits) {
    const Index size = std::min<Index>(kBits, count - done);
    std::uint64_t masks[kBits] = {};
    for (std::uint64_t left = source.wanted; left; left &= left - 1) {
      const int j = simd::lowest_bit(left);
      const char* const bytes = table_.columns[head + j].data + first + done;
      // A frame has too many columns for the hardware to follow each.
      simd::prefetch<2>(bytes + 4 * kBits);
      if (size == kBits) masks[j] = simd::nonzero_bytes(bytes);
      for (Index i = 0; size < kBits && i < size; ++i)
        masks[j] |= static_cast<std::uint64_t>(bytes[i] != 0) << i;
    }
    transpose_bits(masks);
    for (Index i = 0; i < size; ++i) {
      Index at = out.end[done + i];
      for (std::uint64_t bits = masks[i]; bits; bits &= bits - 1, ++at) {
        columns[at] = head + simd::lowest_bit(bits);
        values[at] = 1;
      }
      out.end[done + i] = at;
    }
  }
}

void EntryReader::read_single(const Source& source, Index first, Index count, Entries& out) const {
  for (Index done = 0; done < count; done += kBits) {
    const Index size = std::min<Index>(kBits, count - done);
    alignas(kCacheLine) double values[kBits];
    std::fill(values + size, values + kBits, 0.0);
    table_.columns[source.column].read(first + done, size, values);
    for (auto bits = nonzero_floats<double>(reinterpret_cast<const char*>(values), kBits); bits;
         bits &= bits - 1) {
      const int i = simd::lowest_bit(bits);
      const Index at = out.end[done + i]++;
      out.columns[at] = source.column;
      out.ones &= (out.values[at] = values[i]) == 1;
    }
  }
}

void EntryReader::read_variable(const Source& source, Index first, Index count, Entries& out) const {
  std::int32_t places[kMostPanelRows];
  table_.columns[source.column].read_places(first, count, places);
  const std::int32_t head = source.column;
  const char* const wanted = &wanted_[head];
  std::int32_t* const columns = out.columns.data();
  double* const values = out.values.data();
  const auto append = [&](Index i, double value) {
    const Index at = out.end[i];
    columns[at] = head + places[i];
    values[at] = value;
    out.end[i] = at + ((places[i] >= 0) & (wanted[std::max(places[i], 0)] != 0) & (value != 0));
  };
  const std::optional<Column> multiplier = table_.columns[head].multiplier();
  if (!multiplier) {
    for (Index i = 0; i < count; ++i) append(i, 1);
    return;
  }
  double numbers[kMostPanelRows];
  multiplier->read(first, count, numbers);
  for (Index i = 0; i < count; ++i) {
    if (!std::isfinite(numbers[i])) throw NotFinite();
    append(i, numbers[i]);
  }
  out.ones = false;
}

void EntryReader::read_sparse(Index first, Index count, Entries& out) const {
  const SparseRows& x = *table_.sparse;
  const Index start = x.starts[first], size = x.starts[first + count] - start;
  out.columns.resize(std::max<std::size_t>(out.columns.size(), size));
  out.values.resize(out.columns.size());
  x.values.read(start, size, out.values.data());
  for (Index i = 0, at = 0, e = 0; i < count; ++i) {
    out.begin[i] = at;
    for (const Index end = x.starts[first + i + 1] - start; e < end; ++e) {
      const Index j = x.columns[start + e];
      const double value = out.values[at] = out.values[e];
      out.columns[at] = static_cast<std::int32_t>(j);
      const bool kept = (wanted_[j] != 0) & (value != 0);
      out.ones &= !kept | (value == 1);
      at += kept;
    }
    out.end[i] = at;
  }
}

void EntryReader::read(Index first, Index count, Entries& out) const {
  out.ones = true;
  if (table_.sparse) return read_sparse(first, count, out);
  // An odd distance keeps the rows from falling on the same cache sets.
  const Index stride = room_ | 1;
  out.columns.resize(std::max<std::size_t>(out.columns.size(), count * stride));
  out.values.resize(out.columns.size());
  for (Index i = 0; i < count; ++i) out.begin[i] = out.end[i] = i * stride;
  for (const Source& source : sources_) {
    if (source.kind == Source::variable) {
      read_variable(source, first, count, out);
    } else if (source.kind == Source::bools) {
      read_bools(source, first, count, out);
    } else if (source.kind == Source::single) {
      read_single(source, first, count, out);
    } else if (table_.columns[source.column].type == Type::f64) {
      read_floats<double>(source, first, count, out);
    } else {
      read_floats<float>(source, first, count, out);
    }
  }
}

}  // namespace fastls
