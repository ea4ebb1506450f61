// Letting go of the GIL for a kernel, and hearing Ctrl-C meanwhile.
#pragma once

#include <functional>

namespace fastls::bindings {

// The GIL is released while this lives. Unlike pybind11's guard, it lets the interpreter exit while a daemon
// thread is in a kernel.
class ReleasedGil {
 public:
  ReleasedGil();
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
};

// Runs `work`, which must not touch Python objects, with the GIL released.
template <class Work>
auto without_gil(Work work) {
  const ReleasedGil released;
  return work();
}

// Runs `work` with the GIL, if this thread is inside without_gil(). A team's own threads skip it.
void with_gil(const std::function<void()>& work);

// Runs Python's signal handlers and throws what they raise, if this thread is inside without_gil().
void check_signals();

}  // namespace fastls::bindings
