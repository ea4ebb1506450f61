#include "runtime/ids.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <string_view>

#include "runtime/memory.hpp"
#include "runtime/random.hpp"
#include "runtime/team.hpp"
#include "runtime/unaligned.hpp"

namespace fastls {
namespace {

// Rows between two polls. Their values stay in the first-level cache.
constexpr Index kBatch = 2048;
// A hash table under this size stays in the cache, and is kept emptier: a second probe is a mispredicted
// branch.
constexpr std::size_t kCachedSlots = 1 << 15;
constexpr std::int32_t kFree = -1;

template <class T>
void widen(const char* from, Index stride, Index count, std::int64_t* out) {
  for (Index i = 0; i < count; ++i) out[i] = load_unaligned<T>(from + i * stride);
}

// Calls visit(values, first row, number of rows) on consecutive batches.
template <class Visit>
void in_batches(const Column& column, Index count, Team& team, Visit visit) {
  const auto read = column.type == Type::i64   ? widen<std::int64_t>
                    : column.type == Type::i32 ? widen<std::int32_t>
                    : column.type == Type::i16 ? widen<std::int16_t>
                    : column.type == Type::i8  ? widen<std::int8_t>
                                               : nullptr;
  if (!read) throw std::invalid_argument("ids must be signed integers");
  std::int64_t values[kBatch];
  for (Index first = 0; first < count; first += kBatch) {
    team.poll();
    const Index size = std::min(kBatch, count - first);
    read(column.data + first * column.stride, column.stride, size, values);
    visit(values, first, size);
  }
}

// For values that lie close together: one cell for each possible value.
class DirectMap {
 public:
  DirectMap(std::int64_t lowest, std::uint64_t span) : lowest_(lowest), codes_(span + 1, kFree) {}

  std::int32_t& operator[](std::int64_t value) {
    // Clamped, because another thread may have written to the caller's array since its range was measured.
    return codes_[std::min<std::uint64_t>(static_cast<std::uint64_t>(value) - lowest_, codes_.size() - 1)];
  }

 private:
  std::uint64_t lowest_;
  std::vector<std::int32_t> codes_;
};

// Linear probing, at most half full. The caller must fill a free cell that it is handed.
class HashMap {
 public:
  std::int32_t& operator[](std::int64_t value) {
    Slot* slot = find(value);
    if (slot->code == kFree) {
      if (++used_ * (slots_.size() < kCachedSlots ? 8 : 2) > slots_.size()) {
        grow();
        slot = find(value);
      }
      slot->value = value;
    }
    return slot->code;
  }

 private:
  struct Slot {
    std::int64_t value = 0;
    std::int32_t code = kFree;
  };

  Slot* find(std::int64_t value) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = Random::mix(static_cast<std::uint64_t>(value)) & mask;
    while (slots_[at].code != kFree && slots_[at].value != value) at = (at + 1) & mask;
    return &slots_[at];
  }

  void grow() {
    require_memory(3.0 * sizeof(Slot) * static_cast<double>(slots_.size()), "the table of ids");
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.code != kFree) *find(slot.value) = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(256);
  std::size_t used_ = 0;
};

template <class Map>
std::vector<std::int64_t> encode(const Column& column, Index count, Team& team, Map map,
                                 std::int32_t* codes) {
  std::vector<std::int64_t> firsts;
  in_batches(column, count, team, [&](const std::int64_t* values, Index first, Index size) {
    for (Index i = 0; i < size; ++i) {
      std::int32_t& code = map[values[i]];
      if (code == kFree) {
        if (firsts.size() == std::size_t{std::numeric_limits<std::int32_t>::max()}) {
          throw std::invalid_argument("there are more than 2147483647 distinct ids");
        }
        code = static_cast<std::int32_t>(firsts.size());
        firsts.push_back(first + i);
      }
      codes[first + i] = code;
    }
  });
  return firsts;
}

}  // namespace

std::vector<std::int64_t> encode_integers(const Column& values, Index count, std::int32_t* codes) {
  Team team(0);
  std::int64_t lowest = std::numeric_limits<std::int64_t>::max(), highest = ~lowest;
  in_batches(values, count, team, [&](const std::int64_t* batch, Index, Index size) {
    std::int64_t low = lowest, high = highest;
    for (Index i = 0; i < size; ++i) {
      low = std::min(low, batch[i]);
      high = std::max(high, batch[i]);
    }
    lowest = low;
    highest = high;
  });
  const std::uint64_t span = static_cast<std::uint64_t>(highest) - static_cast<std::uint64_t>(lowest);
  // A direct map is never much larger than the codes themselves.
  if (span <= static_cast<std::uint64_t>(count + kBatch)) {
    return encode(values, count, team, DirectMap(lowest, span), codes);
  }
  return encode(values, count, team, HashMap(), codes);
}

std::vector<std::int64_t> encode_text(const std::int64_t* offsets, const char* bytes, Index size,
                                      const std::uint8_t* missing, Index count, std::int32_t* codes) {
  if (count >= std::numeric_limits<std::int32_t>::max())
    throw std::invalid_argument("text ids take under 2**31 rows");
  // Up to seven bytes and their length are their own key. Longer text has a hash, with its top bit set.
  constexpr std::uint64_t kMissing = std::uint64_t{8} << 56, kHashed = std::uint64_t{1} << 63;
  const auto word = [&](Index at, Index length) {
    std::uint64_t value = 0;
    if (at + 8 <= size)
      return load_unaligned<std::uint64_t>(bytes + at) & ((std::uint64_t{1} << 8 * length) - 1);
    if (length > 0) std::memcpy(&value, bytes + at, length);
    return value;
  };
  Team team(0);
  HashMap map;
  std::vector<std::int64_t> firsts;
  std::vector<std::string_view> texts;
  for (Index i = 0; i < count; ++i) {
    if (i % kBatch == 0) team.poll();
    const std::int64_t begin = offsets[i], end = offsets[i + 1];
    if (begin < 0 || end < begin || end > size)
      throw std::invalid_argument("an offset of the text is out of range");
    const std::string_view text(bytes + begin, end - begin);
    std::uint64_t key = missing && missing[i] ? kMissing
                        : text.size() < 8     ? word(begin, end - begin) | std::uint64_t{text.size()} << 56
                                              : std::hash<std::string_view>()(text) | kHashed;
    std::int32_t* code = &map[static_cast<std::int64_t>(key)];
    while (key >= kHashed && *code != kFree && texts[*code] != text) {
      key = (key + 1) | kHashed;
      code = &map[static_cast<std::int64_t>(key)];
    }
    if (*code == kFree) {
      *code = static_cast<std::int32_t>(firsts.size());
      firsts.push_back(i), texts.push_back(text);
    }
    codes[i] = *code;
  }
  return firsts;
}

}  // namespace fastls
