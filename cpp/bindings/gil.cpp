#include "bindings/gil.hpp"

#include <pybind11/pybind11.h>

#include <chrono>
#include <thread>
#include <utility>

namespace fastls::bindings {
namespace {

// Null while this thread holds the GIL, and in a team's own threads.
thread_local PyThreadState* released_state = nullptr;

void release_gil() { released_state = PyEval_SaveThread(); }

void take_gil() {
  try {
    PyEval_RestoreThread(std::exchange(released_state, nullptr));
  } catch (...) {
    // An exiting interpreter ends a daemon thread here by unwinding its stack, which would abort the process
    // at the first destructor. So the thread waits for the end, as it does by itself from Python 3.14 on.
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

struct HeldGil {
  HeldGil() { take_gil(); }
  ~HeldGil() { release_gil(); }
};

}  // namespace

ReleasedGil::ReleasedGil() { release_gil(); }
ReleasedGil::~ReleasedGil() { take_gil(); }

void with_gil(const std::function<void()>& work) {
  if (!released_state) return;
  const HeldGil held;
  work();
}

void check_signals() {
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
  });
}

}  // namespace fastls::bindings
