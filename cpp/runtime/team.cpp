#include "runtime/team.hpp"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#if defined(__linux__)
#include <pthread.h>
#include <sched.h>
#endif

namespace fastls {
namespace {

using Clock = std::chrono::steady_clock;

// Starting and joining a thread costs about 70 µs, so each must bring a few times that much work.
constexpr double kNanosecondsPerThread = 200e3;
// Waking a sleeping thread costs about 50 µs; most waits between two passes are shorter than this.
constexpr std::chrono::microseconds kSpin{200};
// The check takes the GIL, which can cost a 5 ms switch interval.
constexpr std::chrono::milliseconds kCheckInterval{50};

std::atomic<int> limit{1};
std::atomic<void (*)()> interrupt_check{nullptr};

// Unwinds a task once another has failed.
struct Stopped {};

// Linux often queues a new thread behind its parent, for milliseconds, while another processor is idle.
// Taking the parent's processor from it for a moment moves it at once.
void start_elsewhere([[maybe_unused]] std::thread& thread) {
#if defined(__linux__)
  cpu_set_t allowed;
  const int here = sched_getcpu();
  if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(here, &others);
  if (pthread_setaffinity_np(thread.native_handle(), sizeof others, &others) == 0)
    pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
#endif
}

}  // namespace

int thread_limit() { return limit; }
void set_thread_limit(int threads) { limit = std::max(threads, 1); }
void set_interrupt_check(void (*check)()) { interrupt_check = check; }

struct Team::Crew {
  // The crew whose tasks this thread is taking beside other threads, if any.
  static inline thread_local Crew* current = nullptr;

  Crew* outer = current;
  const std::thread::id caller = std::this_thread::get_id();
  Clock::time_point next_check = Clock::now() + kCheckInterval;
  std::vector<std::thread> threads;
  std::mutex mutex;
  std::condition_variable changed;

  // The current round. Workers join it only while it is open, so a late one holds nobody up.
  const Task* task = nullptr;
  Index count = 0;
  bool open = false;
  std::exception_ptr error;
  std::atomic<Index> next{0}, round{0};
  std::atomic<int> busy{0};
  std::atomic<bool> failed{false}, leaving{false};

  void poll() {
    if (outer) return outer->poll();
    if (failed) throw Stopped{};
    if (std::this_thread::get_id() != caller || Clock::now() < next_check) return;
    // A signal handler may call fastls, and that call is no part of this one.
    struct Aside {
      Crew* const crew = std::exchange(current, nullptr);
      ~Aside() { current = crew; }
    } const aside;
    if (const auto check = interrupt_check.load()) check();
    next_check = Clock::now() + kCheckInterval;
  }

  template <class Change>
  void announce(Change change) {
    {
      const std::lock_guard lock(mutex);
      change();
    }
    changed.notify_all();
  }

  // Whether `ready` came true within one check interval.
  template <class Ready>
  bool await(Ready ready) {
    for (const auto end = Clock::now() + kSpin; Clock::now() < end;) {
      if (ready()) return true;
    }
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, kCheckInterval, ready);
  }

  template <class Work>
  void guard(Work work) {
    try {
      work();
    } catch (const Stopped&) {
    } catch (...) {
      announce([&] {
        if (!error) error = std::current_exception();
        failed = true;
      });
    }
  }

  void take_tasks(int worker) {
    current = this;
    guard([&] {
      for (Index i = next++; i < count; i = next++) {
        poll();
        (*task)(i, worker);
      }
    });
    current = nullptr;
  }

  void serve(int worker) {
    for (Index seen = 0; !leaving;) {
      if (!await([&] { return round != seen || leaving; })) continue;
      {
        const std::lock_guard lock(mutex);
        seen = round;
        if (!open) continue;
        ++busy;
      }
      take_tasks(worker);
      announce([&] { --busy; });
    }
  }

  void hire(Index workers) {
    // A thread on Windows does not inherit the rounding and precision of the one that starts it.
    std::fenv_t environment;
    std::fegetenv(&environment);
    try {
      for (int worker = static_cast<int>(threads.size()) + 1; worker < workers; ++worker) {
        start_elsewhere(threads.emplace_back([this, worker, environment] {
          std::fesetenv(&environment);
          serve(worker);
        }));
      }
    } catch (const std::system_error&) {
      // The system has no more threads to give; the ones we have take all the tasks.
    }
  }
};

// A team that is made inside a task, while the other threads are at work too, is nested.
Team::Team(double nanoseconds)
    : size_(Crew::current
                ? 1
                : static_cast<int>(std::clamp<double>(nanoseconds / kNanosecondsPerThread, 1, limit))),
      crew_(std::make_unique<Crew>()) {
  // The first thread starts while the caller sets up its work.
  crew_->hire(std::min(size_, 2));
}

Team::Team(Crew& outer) : Team(0) { crew_->outer = &outer; }

Team::~Team() {
  if (crew_->threads.empty()) return;
  crew_->announce([&] { crew_->leaving = true; });
  for (std::thread& thread : crew_->threads) thread.join();
}

void Team::poll() { crew_->poll(); }

void Team::run(Index count, const Task& task) {
  Crew& crew = *crew_;
  if (size_ == 1 || count <= 1) {
    for (Index i = 0; i < count; ++i) {
      crew.poll();
      task(i, 0);
    }
    return;
  }
  crew.hire(std::min<Index>(size_, count));
  crew.announce([&] {
    crew.task = &task;
    crew.count = count;
    crew.next = 0;
    crew.open = true;
    ++crew.round;
  });
  crew.take_tasks(0);
  {
    const std::lock_guard lock(crew.mutex);
    crew.open = false;
  }
  while (!crew.await([&] { return crew.busy == 0; })) crew.guard([&] { crew.poll(); });
  if (crew.failed.exchange(false)) std::rethrow_exception(std::exchange(crew.error, nullptr));
}

void Team::reduce(Index count, const Task& task, const Task& merge, int slots) {
  Crew& crew = *crew_;
  if (size_ == 1 || count <= 1) {
    return run(count, [&](Index i, int) {
      task(i, 0);
      merge(i, 0);
    });
  }
  if (slots == 0) slots = size_;
  std::atomic<Index> merged{0};
  std::vector<char> finished(slots);
  // One thread merges all that is ready, and the others move on. The crew's mutex guards both flags.
  bool merging = false;
  run(count, [&](Index i, int) {
    while (i >= merged + slots) {
      crew.await([&] { return i < merged + slots || crew.failed; });
      crew.poll();
    }
    task(i, static_cast<int>(i % slots));
    std::unique_lock lock(crew.mutex);
    finished[i % slots] = true;
    if (std::exchange(merging, true)) return;
    while (std::exchange(finished[merged % slots], false)) {
      lock.unlock();
      merge(merged, static_cast<int>(merged % slots));
      crew.poll();
      lock.lock();
      ++merged;
      crew.changed.notify_all();
    }
    merging = false;
  });
}

}  // namespace fastls
