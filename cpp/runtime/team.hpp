// The threads of one call. A team lives no longer than the call, so nothing is left to hang after fork.
#pragma once

#include <functional>
#include <memory>

#include "runtime/index.hpp"

namespace fastls {

// The most threads that any team uses.
int thread_limit();
void set_thread_limit(int threads);

// Installs the function that teams call on the caller's thread, about every 50 ms. It throws to stop the
// call.
void set_interrupt_check(void (*check)());

class Team {
 public:
  // `worker` is below size(), and no two running tasks share one: use it to index scratch space.
  using Task = std::function<void(Index task, int worker)>;

  // `nanoseconds` is a rough estimate of the call's time on one thread: short calls get no other thread.
  explicit Team(double nanoseconds);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  // A team for work inside one of this team's tasks: that thread alone, which stops when this team does.
  Team nested() { return Team(*crew_); }

  int size() const { return size_; }

  // Runs tasks 0 … count−1, started in that order, and returns when all are done. The first exception
  // stops the others and is thrown here. For the same bits on any number of threads, neither the division
  // into tasks nor a task's result may depend on size() or `worker`. Tasks must not call run() on their team.
  void run(Index count, const Task& task);

  // As run(), and each task is followed by its `merge`: one at a time, in task order. In place of a worker,
  // both get a slot below `slots` (by default size()) that is theirs alone from the task's start to the
  // merge's end. With more slots than threads, a fast thread need not wait for a slow one.
  void reduce(Index count, const Task& task, const Task& merge, int slots = 0);

  // Throws if the call was interrupted or another task failed. It is called between tasks; work that can
  // last over 0.1 s calls it too, from any thread. It costs about one reading of the clock.
  void poll();

 private:
  struct Crew;
  explicit Team(Crew& outer);

  int size_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace fastls
