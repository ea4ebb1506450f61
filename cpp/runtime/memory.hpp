#pragma once

#include <new>
#include <string>

namespace fastls {

// Becomes Python's MemoryError, with this message.
class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

// Throws OutOfMemory, naming `purpose` and the size, if this process can never hold `bytes` more. Linux
// grants such an allocation and kills the process when it is used, so ask before any that grows with the
// input.
void require_memory(double bytes, const char* purpose);

// Asks for huge pages behind a large, untouched allocation, which makes its first use several times faster.
void prefer_huge_pages(void* start, std::size_t bytes);

}  // namespace fastls
