#include "runtime/memory.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <fstream>

#if defined(_WIN32)
#define NOMINMAX
#include <windows.h>
#else
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

namespace fastls {
namespace {

// Asking the system costs about 50 µs, which only an allocation of this size hides.
constexpr double kAlwaysFits = 32e6;

#if defined(_WIN32)
double room() {
  MEMORYSTATUSEX status{sizeof status};
  GlobalMemoryStatusEx(&status);
  return static_cast<double>(std::min(status.ullAvailPageFile, status.ullAvailVirtual));
}
#else
double number_in(const char* path, double otherwise) {
  double value;
  return std::ifstream(path) >> value ? value : otherwise;
}

double room() {
  const double page = static_cast<double>(sysconf(_SC_PAGESIZE));
  double bytes = page * static_cast<double>(sysconf(_SC_PHYS_PAGES));
  for (const char* container : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    bytes = std::min(bytes, number_in(container, bytes));
  }
  rlimit cap{};
  if (getrlimit(RLIMIT_AS, &cap) == 0 && cap.rlim_cur != RLIM_INFINITY) {
    bytes = std::min(bytes, static_cast<double>(cap.rlim_cur) - page * number_in("/proc/self/statm", 0));
  }
  return bytes;
}
#endif

}  // namespace

void require_memory(double bytes, const char* purpose) {
  if (bytes <= kAlwaysFits) return;
  const double available = room();
  if (bytes <= available) return;
  char message[256];
  std::snprintf(message, sizeof message, "%s needs %.2f GB of memory, and this process can have %.2f GB",
                purpose, bytes / 1e9, std::max(available, 0.0) / 1e9);
  throw OutOfMemory(message);
}

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  madvise(static_cast<char*>(start) + skipped, (bytes - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace fastls
