#include "fmlp/network.hpp"

#include <algorithm>
#include <cmath>

#include "fmlp/passes.hpp"
#include "runtime/memory.hpp"
#include "runtime/team.hpp"

namespace fastls::fmlp {
namespace {

// One value for each of kRows rows.
using Rows = RowLanes::Block<1>;
constexpr Index kRows = simd::Doubles::kLanes;

// One thread's scratch space.
struct alignas(kCacheLine) Worker {
  Worker(const Shape& shape, const Inputs& inputs)
      : passes(shape), row(inputs.most_entries()), place(inputs.most_entries(), -1) {}

  // The outputs of `count` ≤ kRows rows. Every input that is non-zero in one of them becomes an entry.
  Rows forward(const double* weights, const Inputs& inputs, Index first, Index count) {
    for (const auto& entry : merged) place[entry.input] = -1;
    merged.clear();
    values.clear();
    for (Index lane = 0; lane < count; ++lane) {
      const Index entries = inputs.read(first + lane, row.data());
      for (Index e = 0; e < entries; ++e) {
        Index& at = place[row[e].input];
        if (at < 0) {
          at = static_cast<Index>(values.size());
          merged.push_back({row[e].input, 0.0});
          values.resize(at + kRows, 0.0);
        }
        values[at + lane] = row[e].value;
      }
    }
    for (auto& entry : merged) entry.value = Rows::load(&values[place[entry.input]]);
    return passes.forward(weights, merged.data(), static_cast<Index>(merged.size()));
  }

  Passes<RowLanes> passes;
  Buffer<Entry<double>> row;
  Buffer<Entry<Rows>> merged;
  // Where each input's lanes lie in `values`, or −1.
  Buffer<Index> place;
  Buffer<double> values, gradient;
};

}  // namespace

Shape::Shape(const std::vector<Index>& sizes, Index n_factors) : factors(n_factors) {
  for (std::size_t l = 1; l < sizes.size(); ++l) {
    const Index row_size = sizes[l] * (l == 1 ? 1 + factors : 1);
    const Index first_bias = weights + sizes[l - 1] * row_size;
    layers.push_back({sizes[l - 1], sizes[l], row_size, weights, first_bias, units});
    weights = first_bias + sizes[l];
    units += sizes[l];
  }
}

double Shape::work(const Inputs& inputs) const {
  return (inputs.scaled.mean_entries() + 1) * static_cast<double>(layers[0].row_size) +
         static_cast<double>(weights - layers[0].first_bias);
}

void forward(const Shape& shape, const double* weights, const Inputs& inputs, double* outputs) {
  const double work = shape.work(inputs);
  const Index rows = inputs.rows(), slice = round_up(rows_per_slice(work), kRows);
  Team team(work / 4 * static_cast<double>(rows));
  std::vector<Worker> workers(team.size(), Worker(shape, inputs));
  team.run(ceil_div(rows, slice), [&](Index task, int w) {
    for (Index first = task * slice; first < std::min(rows, (task + 1) * slice); first += kRows) {
      const Index count = std::min(kRows, rows - first);
      double lanes[kRows];
      workers[w].forward(weights, inputs, first, count).store(lanes);
      std::copy_n(lanes, count, outputs + first);
    }
  });
}

void backward(const Shape& shape, const double* weights, const Inputs& inputs, const Column& output_grad,
              double* gradient) {
  const double work = shape.work(inputs), size = static_cast<double>(shape.weights);
  // A task clears and merges a whole gradient, so it takes rows enough to outweigh that.
  const Index rows = inputs.rows();
  const Index slice = round_up(rows_per_slice(work) + static_cast<Index>(8 * size / work), kRows);
  Team team(work * static_cast<double>(rows));
  require_memory(8 * size * team.size(), "the gradients");
  std::vector<Worker> workers(team.size(), Worker(shape, inputs));
  const auto task = [&](Index t, int w) {
    Worker& worker = workers[w];
    worker.gradient.assign(shape.weights, 0.0);
    for (Index first = t * slice; first < std::min(rows, (t + 1) * slice); first += kRows) {
      team.poll();
      const Index count = std::min(kRows, rows - first);
      double factors[kRows] = {};
      output_grad.read(first, count, factors);
      worker.forward(weights, inputs, first, count);
      worker.passes.backward();
      worker.passes.add_gradient(Rows::load(factors), worker.gradient.data());
    }
  };
  team.reduce(ceil_div(rows, slice), task, [&](Index, int w) {
    for (Index i = 0; i < shape.weights; ++i) gradient[i] += workers[w].gradient[i];
  });
}

}  // namespace fastls::fmlp
