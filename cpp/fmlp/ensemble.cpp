#include <algorithm>

#include "fmlp/passes.hpp"
#include "runtime/team.hpp"

namespace fastls::fmlp {
namespace {

// Products of four inputs must fit in float32. The first layer has saturated long before.
constexpr double kLargestInput = 1e6;
// A step outlasts a trip to memory, so the next row but one is early enough.
constexpr Index kPrefetchSteps = 2;

// One value for each member of a group.
using Group = MemberLanes::Block<1>;

// One thread's scratch space.
struct alignas(kCacheLine) Worker {
  Worker(const Shape& shape, const Inputs& inputs)
      : passes(shape), exact(inputs.most_entries()), row(inputs.most_entries()) {}

  Group forward(const float* weights, const Inputs& inputs, Index i) {
    const Index count = inputs.read(i, exact.data());
    for (Index e = 0; e < count; ++e) {
      row[e] = {exact[e].input,
                static_cast<float>(std::clamp(exact[e].value, -kLargestInput, kLargestInput))};
    }
    return passes.forward(weights, row.data(), count);
  }

  Passes<MemberLanes> passes;
  Buffer<Entry<double>> exact;
  Buffer<Entry<float>> row;
};

void prefetch(const Inputs& inputs, Targets targets, Index row) {
  if (row < 0 || row >= inputs.rows()) return;
  inputs.scaled.prefetch(row);
  simd::prefetch(targets.values + row);
  if (inputs.indicator) simd::prefetch(inputs.indicator + row);
}

// 0 for the member that holds a row out, and 1 for the others.
Group learners(int held_out) {
  static constexpr float kWindow[2 * kGroup + 1] = {1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1};
  return Group::load(kWindow + kGroup - std::min(held_out, kGroup));
}

}  // namespace

void train(const Shape& shape, float* weights, Index groups, const Inputs& inputs, Targets targets,
           Visits visits, float first_rate, float last_rate) {
  const double work = shape.work(inputs);
  const Index n = visits.count, slice = rows_per_slice(work);
  const float rate_change = (last_rate - first_rate) / static_cast<float>(std::max<Index>(n - 1, 1));
  Team team(2 * work * static_cast<double>(n * groups));
  team.run(groups, [&](Index group, int) {
    Worker worker(shape, inputs);
    float* const own = weights + group * shape.weights * kGroup;
    for (Index step = 0, at = n / groups * group, next_poll = slice; step < n; ++step) {
      if (step == next_poll) team.poll(), next_poll += slice;
      if (at + kPrefetchSteps < n) prefetch(inputs, targets, visits.rows[at + kPrefetchSteps]);
      const Index i = visits.rows[at];
      if (++at == n) at = 0;

      const Group output = worker.forward(own, inputs, i);
      Group error = Group(targets.values[i]) - output;
      if (targets.held_out) error = error * learners(targets.held_out[i]);
      worker.passes.backward();
      // To first order, a rate of 1 / ‖gradient‖² lands on the target. Never going further keeps training
      // stable on outliers and wide rows.
      const Group rate = first_rate + rate_change * static_cast<float>(step);
      worker.passes.add_gradient(error * min(rate, Group(1) / worker.passes.squared_gradient()), own);
    }
  });
}

void predict(const Shape& shape, const float* weights, Index groups, const Inputs& inputs, Visits visits,
             float* outputs) {
  const double work = shape.work(inputs);
  const Index slice = rows_per_slice(work * static_cast<double>(groups));
  Team team(work * static_cast<double>(visits.count * groups));
  std::vector<Worker> workers(team.size(), Worker(shape, inputs));
  team.run(ceil_div(visits.count, slice), [&](Index task, int w) {
    const Index end = std::min(visits.count, (task + 1) * slice);
    for (Index group = 0; group < groups; ++group) {
      for (Index at = task * slice; at < end; ++at) {
        const Group output =
            workers[w].forward(weights + group * shape.weights * kGroup, inputs, visits.rows[at]);
        output.store(outputs + (at * groups + group) * kGroup);
      }
    }
  });
}

}  // namespace fastls::fmlp
