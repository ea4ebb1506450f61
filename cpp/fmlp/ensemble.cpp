#include <algorithm>

#include "fmlp/passes.hpp"
#include "runtime/team.hpp"

namespace fastls::fmlp {
namespace {

// Products of four inputs must fit in float32. The first layer has saturated long before.
constexpr double kLargestInput = 1e6;
// A step outlasts a trip to memory, so the next row but one is early enough.
constexpr Index kPrefetchSteps = 2;

// One value for each member of a group: a register, or two where registers have 128 bits.
struct Group {
  using Part = simd::VecWithin<float, kGroup>;
  static constexpr int kParts = kGroup / Part::kLanes;
  Part parts[kParts];

  Group() = default;
  FASTLS_INLINE Group(float value) {
    for (int p = 0; p < kParts; ++p) parts[p] = value;
  }
  template <class Make>
  FASTLS_INLINE static Group of(Make part) {
    Group group;
    FASTLS_UNROLL
    for (int p = 0; p < kParts; ++p) group.parts[p] = part(p);
    return group;
  }
  FASTLS_INLINE static Group load(const float* from) {
    return of([=](int p) { return Part::load(from + p * Part::kLanes); });
  }
  FASTLS_INLINE void store(float* to) const {
    for (int p = 0; p < kParts; ++p) parts[p].store(to + p * Part::kLanes);
  }
};

#define FASTLS_EACH_PART(expression) Group::of([&](int p) { return expression; })
FASTLS_INLINE Group operator+(Group a, Group b) { return FASTLS_EACH_PART(a.parts[p] + b.parts[p]); }
FASTLS_INLINE Group operator-(Group a, Group b) { return FASTLS_EACH_PART(a.parts[p] - b.parts[p]); }
FASTLS_INLINE Group operator*(Group a, Group b) { return FASTLS_EACH_PART(a.parts[p] * b.parts[p]); }
FASTLS_INLINE Group operator/(Group a, Group b) { return FASTLS_EACH_PART(a.parts[p] / b.parts[p]); }
FASTLS_INLINE Group abs(Group a) { return FASTLS_EACH_PART(abs(a.parts[p])); }
FASTLS_INLINE Group min(Group a, Group b) { return FASTLS_EACH_PART(min(a.parts[p], b.parts[p])); }
FASTLS_INLINE Group madd(Group a, Group b, Group c) {
  return FASTLS_EACH_PART(madd(a.parts[p], b.parts[p], c.parts[p]));
}
#undef FASTLS_EACH_PART

struct MemberLanes {
  using Scalar = float;
  using Vector = Group;
  using Input = float;
  static constexpr int kStride = kGroup;
  // Eight chains hide the latency of a multiply-add on two ports.
  static constexpr int kBlock = 8 / Group::kParts;
  FASTLS_INLINE static Group load(const float* w) { return Group::load(w); }
  FASTLS_INLINE static void add(float* w, Group a, Group b) { madd(a, b, load(w)).store(w); }
};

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
  Team team(work * static_cast<double>(n * groups));
  team.run(groups, [&](Index group, int) {
    Worker worker(shape, inputs);
    float* const own = weights + group * shape.weights * kGroup;
    for (Index step = 0, at = n / groups * group, next_poll = slice; step < n; ++step) {
      if (step == next_poll) team.poll(), next_poll += slice;
      if (at + kPrefetchSteps < n) inputs.prefetch(visits.rows[at + kPrefetchSteps]);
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
  Team team(work / 2 * static_cast<double>(visits.count * groups));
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
