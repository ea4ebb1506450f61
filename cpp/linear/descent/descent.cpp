#include "linear/descent/descent.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/buffer.hpp"
#include "runtime/random.hpp"
#include "runtime/simd.hpp"
#include "runtime/team.hpp"

namespace fastls {
namespace {

using simd::Doubles;
constexpr Index kLanes = Doubles::kLanes;

// Rows are gathered about 128 KB at a time, which any second-level cache holds until they are used.
constexpr double kTrayValues = 16384;

// A pseudo-random permutation of 0 … n−1 that needs no memory, so that any thread can read any part of it:
// a bijection of k-bit numbers, repeated until it lands below n.
class Order {
 public:
  Order(Index n, std::optional<std::uint64_t> seed) : n_(n), shuffled_(seed && n > 1) {
    int bits = 1;
    while ((Index{1} << bits) < n) ++bits;
    mask_ = (std::uint64_t{1} << bits) - 1, shift_ = (bits + 1) / 2;
    Random random(seed.value_or(0));
    for (Round& round : rounds_) round = {random.bits() | 1, random.bits()};
  }

  Index operator[](Index position) const {
    if (!shuffled_) return position;
    auto x = static_cast<std::uint64_t>(position);
    do {
      for (const Round& round : rounds_) {
        x = (x * round.odd + round.offset) & mask_;
        x ^= x >> shift_;
      }
    } while (static_cast<Index>(x) >= n_);
    return static_cast<Index>(x);
  }

 private:
  Index n_;
  bool shuffled_;
  std::uint64_t mask_;
  int shift_;
  // Two rounds make every bit depend on every other; the third evens that out.
  struct Round {
    std::uint64_t odd, offset;
  } rounds_[3];
};

// The decay and drift of `time` = η · rows, for a vector of coefficients.
struct Shrink {
  const double *decay, *drift;
  Doubles time;

  FASTLS_INLINE Doubles operator()(Doubles coef, Index j) const {
    const Doubles kept = max(Doubles(1.0) - time * Doubles::load(decay + j), 0.0);
    return madd(coef, kept, time * Doubles::load(drift + j));
  }
  void apply(double* coef, Index size) const {
    for (Index j = 0; j < size; j += kLanes) (*this)(Doubles::load(coef + j), j).store(coef + j);
  }
};

// Gathered rows, padded to whole vectors, as are the coefficients.
class DenseRows {
 public:
  void read(const Neuron& neuron, const Index* rows, Index count) {
    width_ = round_up(neuron.size(), kLanes);
    values_.resize(count * width_);
    neuron.rows.read_dense(rows, count, values_.data(), width_);
    for (Index r = 0; r < count; ++r) values_[r * width_ + neuron.size() - 1] = neuron.bias_input;
  }
  FASTLS_INLINE double dot(Index r, const double* coef) const {
    const double* const x = &values_[r * width_];
    Doubles even = Doubles::load(x) * Doubles::load(coef), odd = 0.0;
    for (Index j = kLanes; j < width_; j += kLanes) {
      odd = madd(Doubles::load(x + j), Doubles::load(coef + j), odd);
      std::swap(even, odd);
    }
    return sum(even + odd);
  }
  double squared_norm(Index r) const { return dot(r, &values_[r * width_]); }
  FASTLS_INLINE void add(Index r, Doubles factor, double* to) const {
    const double* const x = &values_[r * width_];
    for (Index j = 0, end = width_; j < end; j += kLanes) {
      madd(factor, Doubles::load(x + j), Doubles::load(to + j)).store(to + j);
    }
  }
  // add() of row r, then `shrink` if it is due, then dot() of the next row. Each step waits for the one
  // before, so one loop over the coefficients takes half as long as three.
  FASTLS_INLINE double step(Index r, Doubles factor, const Shrink& shrink, bool due, double* coef) const {
    const Index width = width_;
    const double* const x = &values_[r * width];
    Doubles even = 0.0, odd = 0.0;
    for (Index j = 0; j < width; j += kLanes) {
      Doubles w = madd(factor, Doubles::load(x + j), Doubles::load(coef + j));
      if (due) w = shrink(w, j);
      w.store(coef + j);
      odd = madd(Doubles::load(x + width + j), w, odd);
      std::swap(even, odd);
    }
    return sum(even + odd);
  }

 private:
  Index width_ = 0;
  Buffer<double> values_;
};

// Gathered rows as their non-zero entries.
class ListedRows {
 public:
  void read(const Neuron& neuron, const Index* rows, Index count) {
    size_ = neuron.size();
    starts_.assign(1, 0);
    for (Index r = 0, end = 0; r < count; ++r) {
      entries_.resize(std::max<std::size_t>(entries_.size(), end + neuron.size()));
      end += neuron.rows.read_entries(rows[r], &entries_[end]);
      entries_[end++] = {neuron.size() - 1, neuron.bias_input};
      starts_.push_back(end);
    }
  }
  double dot(Index r, const double* coef) const {
    double total = 0;
    for (Index e = starts_[r]; e < starts_[r + 1]; ++e) total += entries_[e].value * coef[entries_[e].input];
    return total;
  }
  double squared_norm(Index r) const {
    double total = 0;
    for (Index e = starts_[r]; e < starts_[r + 1]; ++e) total += entries_[e].value * entries_[e].value;
    return total;
  }
  void add(Index r, double factor, double* to) const {
    for (Index e = starts_[r]; e < starts_[r + 1]; ++e) to[entries_[e].input] += factor * entries_[e].value;
  }
  double step(Index r, double factor, const Shrink& shrink, bool due, double* coef) const {
    add(r, factor, coef);
    if (due) shrink.apply(coef, size_);
    return dot(r + 1, coef);
  }

 private:
  Index size_ = 0;
  Buffer<Index> starts_;
  Buffer<Entry<double>> entries_;
};

// One thread's rows, with all that a step needs, side by side.
template <class Gathered>
struct alignas(kCacheLine) RowBatch {
  struct Example {
    double target, weight, rate, gain;
  };

  void fill(const Neuron& neuron, const Order& order, Index first, Index most) {
    count = std::min(most, neuron.rows.table().rows - first);
    numbers.resize(count), examples.resize(count);
    for (Index r = 0; r < count; ++r) {
      numbers[r] = order[first + r];
      if (neuron.targets) simd::prefetch<2>(neuron.targets + numbers[r]);
    }
    x.read(neuron, numbers.data(), count);
    for (Index r = 0; r < count; ++r) {
      examples[r].target = neuron.targets ? neuron.targets[numbers[r]] : 0;
      examples[r].weight = neuron.weights ? neuron.weights[numbers[r]] : 1;
    }
  }

  FASTLS_INLINE double error(Index r, double output, bool sign_output) const {
    const double target = examples[r].target;
    if (sign_output) return target * output > 0 ? 0 : target;
    return target - output;
  }

  Index count = 0;
  Buffer<Index> numbers;
  Buffer<Example> examples;
  Gathered x;
  Buffer<double> negative_gradient;
  double loss = 0;
};

double values_per_row(const Neuron& neuron) { return neuron.rows.mean_entries() + kLanes; }
Index tray_rows(const Neuron& neuron) { return static_cast<Index>(kTrayValues / values_per_row(neuron)) + 1; }
double nanoseconds(const Neuron& neuron) {
  return values_per_row(neuron) * static_cast<double>(neuron.rows.table().rows);
}

// With spare batches, a thread that is ahead need not wait for the other.
int slots(const Team& team) { return team.size() == 1 ? 1 : 2 * team.size(); }

Buffer<double> padded(const double* values, Index n) {
  Buffer<double> out(round_up(n, kLanes));
  if (values) std::copy_n(values, n, out.begin());
  return out;
}

template <class Gathered>
double full_batch(const Neuron& neuron, const double* coefficients, double* negative_gradient) {
  const Index n = neuron.rows.table().rows, p = neuron.size(), rows = tray_rows(neuron);
  // A task clears and merges a whole gradient, so it takes batches enough to outweigh that.
  const Index chunk = rows * (8 + static_cast<Index>(8 * static_cast<double>(p) / kTrayValues));
  const Buffer<double> coef = padded(coefficients, p);
  const Order order(n, std::nullopt);
  Team team(nanoseconds(neuron));
  std::vector<RowBatch<Gathered>> batches(slots(team));
  const auto task = [&](Index t, int slot) {
    RowBatch<Gathered>& batch = batches[slot];
    batch.negative_gradient.assign(coef.size(), 0.0);
    double loss = 0;
    for (Index first = t * chunk; first < std::min(n, (t + 1) * chunk); first += rows) {
      batch.fill(neuron, order, first, rows);
      for (Index r = 0; r < batch.count; ++r) {
        const double error = batch.error(r, batch.x.dot(r, coef.data()), neuron.sign_output);
        const double weighted = batch.examples[r].weight * error;
        loss += weighted * error;
        batch.x.add(r, weighted, batch.negative_gradient.data());
      }
    }
    batch.loss = loss;
  };
  double loss = 0;
  std::fill_n(negative_gradient, p, 0.0);
  const auto merge = [&](Index, int slot) {
    loss += batches[slot].loss;
    for (Index j = 0; j < p; ++j) negative_gradient[j] += batches[slot].negative_gradient[j];
  };
  team.reduce(ceil_div(n, chunk), task, merge, slots(team));
  return loss;
}

// The steps must follow one another, but fetching shuffled rows is most of the work. So threads gather
// batches side by side, and step through them in order.
template <class Gathered>
double stochastic(const Neuron& neuron, const Steps& steps, double* coefficients) {
  const Index n = neuron.rows.table().rows, p = neuron.size(), rows = tray_rows(neuron);
  const Buffer<double> decay = padded(steps.decay, p), drift = padded(steps.drift, p);
  Buffer<double> coef = padded(coefficients, p);
  const Order order(n, steps.shuffle);
  Team team(nanoseconds(neuron));
  std::vector<RowBatch<Gathered>> batches(slots(team));
  const auto gather = [&](Index t, int slot) {
    RowBatch<Gathered>& batch = batches[slot];
    batch.fill(neuron, order, t * rows, rows);
    for (Index r = 0; r < batch.count; ++r) {
      auto& example = batch.examples[r];
      example.rate = steps.rate;
      if (steps.slowing > 0)
        example.rate /= std::sqrt(1 + steps.slowing * (steps.seen + static_cast<double>(t * rows + r)));
      example.gain = example.rate * example.weight;
      if (steps.cut) example.gain = std::min(example.gain, 1 / batch.x.squared_norm(r));
    }
  };
  double total = 0;
  Index next_lump = steps.decay || steps.drift ? 0 : n;
  const auto descend = [&](Index t, int slot) {
    const RowBatch<Gathered>& batch = batches[slot];
    double* const w = coef.data();
    Shrink shrink{decay.data(), drift.data(), 0.0};
    Index lump = next_lump - t * rows;
    const auto due = [&](Index r) {
      if (r != lump) return false;
      lump += std::min(steps.lump, n - t * rows - r);
      shrink.time = batch.examples[r].rate * static_cast<double>(lump - r);
      return true;
    };
    if (due(0)) shrink.apply(w, p);
    double loss = 0, output = batch.x.dot(0, w);
    for (Index r = 0, last = batch.count - 1; r <= last; ++r) {
      const double error = batch.error(r, output, neuron.sign_output),
                   factor = batch.examples[r].gain * error;
      loss += batch.examples[r].weight * error * error;
      if (r == last) {
        batch.x.add(r, factor, w);
      } else {
        const bool shrinking = due(r + 1);
        output = batch.x.step(r, factor, shrink, shrinking, w);
      }
    }
    next_lump = t * rows + lump;
    total += loss;
  };
  team.reduce(ceil_div(n, rows), gather, descend, slots(team));
  std::copy_n(coef.begin(), p, coefficients);
  return total;
}

}  // namespace

double batch_pass(const Neuron& neuron, const double* coef, double* negative_gradient) {
  if (neuron.rows.table().sparse) return full_batch<ListedRows>(neuron, coef, negative_gradient);
  return full_batch<DenseRows>(neuron, coef, negative_gradient);
}

double stochastic_pass(const Neuron& neuron, const Steps& steps, double* coef) {
  if (neuron.rows.table().sparse) return stochastic<ListedRows>(neuron, steps, coef);
  return stochastic<DenseRows>(neuron, steps, coef);
}

}  // namespace fastls
