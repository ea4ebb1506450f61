#include "runtime/memory.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <utility>

#if defined(_WIN32)
#include <windows.h>
#else
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

namespace fastls {
namespace {

// Asking the system costs about 0.1 ms, which only an allocation of this size hides.
constexpr double kAlwaysFits = 32e6;

#if defined(_WIN32)
double room() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return static_cast<double>(std::min(status.ullAvailPageFile, status.ullAvailVirtual));
}
#else
// The least memory limit of the control group at `path` under `root`, and of the groups that contain it.
double group_limit(const std::string& root, std::string path, const char* file, double least) {
  for (;; path.erase(path.rfind('/'))) {
    // A group with no limit has the word "max" there.
    if (double limit = 0; std::ifstream(root + path + file) >> limit) least = std::min(least, limit);
    if (path.find('/') == std::string::npos) return least;
  }
}

// Containers, systemd and batch schedulers all limit memory by control groups, of version 2 or 1.
double control_group_limit(double least) {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::string path = line.substr(line.find(':', line.find(':') + 1) + 1);
    if (line.rfind("0::", 0) == 0) least = group_limit("/sys/fs/cgroup", path, "/memory.max", least);
    if (line.find(":memory:") != std::string::npos)
      least = group_limit("/sys/fs/cgroup/memory", path, "/memory.limit_in_bytes", least);
  }
  return least;
}

// Each limit, less what this process has already taken of it.
double room() {
  const double page = static_cast<double>(sysconf(_SC_PAGESIZE));
  // In pages. They stay zero on a system without /proc.
  double mapped = 0, resident = 0, of_files = 0, unused = 0, data = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files >> unused >> unused >> data;
  double bytes =
      control_group_limit(page * static_cast<double>(sysconf(_SC_PHYS_PAGES))) - page * (resident - of_files);
  for (const auto& [resource, used] : {std::pair{RLIMIT_AS, mapped}, std::pair{RLIMIT_DATA, data}}) {
    rlimit cap{};
    if (getrlimit(resource, &cap) == 0 && cap.rlim_cur != RLIM_INFINITY)
      bytes = std::min(bytes, static_cast<double>(cap.rlim_cur) - page * used);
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
