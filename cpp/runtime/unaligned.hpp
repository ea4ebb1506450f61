#pragma once

#include <cstring>

namespace fastls {

// The T that is stored at any address. Callers' arrays need not be aligned.
template <class T>
inline T load_unaligned(const char* address) {
  T value;
  std::memcpy(static_cast<void*>(&value), address, sizeof value);
  return value;
}

}  // namespace fastls
