// Depth-first branch and bound: take a candidate, search below it, drop it. See subset_node.hpp.
//
// Threads share the tree in rounds. Each of a fixed number of branches gets a turn of limited length, and
// hands back what it found and what it left. No turn sees another's finds before the round ends, so the
// result does not depend on the threads.
#include "linear/selection/subsets.hpp"

#include <bitset>
#include <iterator>
#include <limits>
#include <optional>

#include "linear/selection/drop_bounds.hpp"
#include "linear/solve/null_space.hpp"

namespace fastls {
namespace {

// The square of what a few hundred rotations leave uncertain in a column.
constexpr double kRotationNoise = 0x1p-88;
// A subset must gain this share to replace another, so that rounding does not reopen ties.
constexpr double kLeastGain = 1e-12;
// An rss less a gain may be off by this share of the rss: about a hundred roundings.
constexpr double kGainError = 1e-14;
// A turn of a millisecond or two hides the copying of its branch, and a round has turns for many threads.
constexpr Index kVisitsInTurn = 512, kTurnsInRound = 32;
constexpr double kRoundNanoseconds = 2e3 * kVisitsInTurn * kTurnsInRound;

using simd::Doubles;
using Sizes = std::bitset<kMostSubsetSize + 1>;

// A part of the tree that remains to be searched, for the sizes that are still open there.
struct Branch {
  SubsetNode node;
  std::vector<Index> chosen;
  Sizes open;
};

// The best subset so far of each size.
class Records {
 public:
  Records() = default;
  // An rss of `perfect` or less cannot be told from zero.
  Records(Index features, Index most, double perfect) : p_(features), perfect_(perfect) {
    best_.members.resize((most + 1) * p_);
    best_.rss.assign(most + 1, std::numeric_limits<double>::infinity());
    best_.rss[0] = 1;
  }

  Index most() const { return static_cast<Index>(best_.rss.size()) - 1; }

  bool improves(Index size, double rss) const {
    return size <= most() && std::max(rss, perfect_) < best_.rss[size] * (1 - kLeastGain);
  }

  // Offers the chosen features together with the candidates first … end − 1, less `without`.
  void offer(const std::vector<Index>& chosen, const SubsetNode& node, Index first, Index end, Index without,
             double rss) {
    const Index size = static_cast<Index>(chosen.size()) + end - first - (without >= 0);
    if (!improves(size, rss)) return;
    best_.rss[size] = std::max(rss, perfect_);
    std::uint8_t* const members = &best_.members[size * p_];
    std::fill_n(members, p_, 0);
    for (const Index feature : chosen) members[feature] = 1;
    for (Index j = first; j < end; ++j) members[node.candidates[j].feature] = j != without;
  }

  void merge(const Records& other) {
    for (Index size = 1; size <= most(); ++size) {
      if (!improves(size, other.best_.rss[size])) continue;
      best_.rss[size] = other.best_.rss[size];
      std::copy_n(&other.best_.members[size * p_], p_, &best_.members[size * p_]);
    }
  }

  Subsets result() const {
    Subsets out = best_;
    const auto reached = [](double rss) { return std::isfinite(rss); };
    out.rss.erase(std::find_if_not(out.rss.begin(), out.rss.end(), reached), out.rss.end());
    for (double& rss : out.rss) rss = rss > perfect_ ? rss : 0;
    return out;
  }

 private:
  Index p_ = 0;
  double perfect_ = 0;
  Subsets best_;
};

struct Turn {
  Records found;
  std::vector<Branch> left;  // The deepest first.
};

// One thread's search.
class alignas(kCacheLine) Explorer {
 public:
  explicit Explorer(Team& team) : team_(team) {}

  Turn explore(Branch start, const Records& known) {
    best_ = known;
    chosen_ = std::move(start.chosen);
    nodes_.resize(best_.most() + 1);
    nodes_[chosen_.size()] = std::move(start.node);
    visits_ = 0;
    visit(start.open);
    return {std::move(best_), std::exchange(left_, {})};
  }

 private:
  static Index greediest(const SubsetNode& node) {
    const auto lower = [](const Candidate& a, const Candidate& b) { return a.gain < b.gain; };
    return std::max_element(node.candidates.begin(), node.candidates.end(), lower) - node.candidates.begin();
  }

  // Fills in the gains, drops the candidates that the chosen features span, and returns the rss of those.
  double survey(SubsetNode& node) {
    const Index c = node.count();
    squares_.resize(node.stride), products_.resize(node.stride);
    for (Index j = 0; j <= c; j += Doubles::kLanes) {
      Doubles squares = 0.0, products = 0.0;
      for (Index i = 0, end = std::min(node.height, j + Doubles::kLanes); i < end; ++i) {
        const Doubles values = Doubles::load(node.row(i) + j);
        squares = madd(values, values, squares);
        products = madd(values, node.row(i)[c], products);
      }
      squares.store(&squares_[j]);
      products.store(&products_[j]);
    }
    const double rss = node.tail + squares_[c];
    for (Index j = c; j-- > 0;) {
      if (squares_[j] > (node.candidates[j].dependent ? node.candidates[j].noise : 0)) {
        node.candidates[j].gain = products_[j] * products_[j] / squares_[j];
      } else {
        node.drop(j);
      }
    }
    return rss;
  }

  // Takes from `open` the sizes that this node cannot improve with two or more candidates. Returns the
  // candidate to branch on, or −1 if no size is left.
  Index branch(SubsetNode& node, Sizes& open) {
    const Index c = node.count(), depth = static_cast<Index>(chosen_.size());
    const auto narrow = [&](const auto& bound) {
      for (Index size = 0; size <= best_.most(); ++size) {
        const Index dropped = depth + c - size;
        if (open[size])
          open[size] = size >= depth + 2 && dropped >= 0 && best_.improves(size, node.tail + bound(dropped));
      }
      return open.any();
    };
    if (!narrow([](Index) { return 0.0; })) return -1;
    if (!drops_.price(node)) return greediest(node);

    best_.offer(chosen_, node, 0, c, -1, node.tail);
    best_.offer(chosen_, node, 0, c, drops_.cheapest(), node.tail + drops_.singly(1));
    if (!narrow([&](Index d) { return drops_.singly(d); })) return -1;
    drops_.pair();
    return narrow([&](Index d) { return drops_.jointly(d); }) ? drops_.dearest() : -1;
  }

  void visit(Sizes open) {
    const Index depth = static_cast<Index>(chosen_.size());
    SubsetNode &node = nodes_[depth], &child = nodes_[depth + 1];
    if (++visits_ % 64 == 0) team_.poll();
    const double rss = survey(node);
    if (node.count() == 0) return;
    // The difference may cancel, so a winner is measured again.
    if (const Index j = greediest(node);
        best_.improves(depth + 1, rss * (1 - kGainError) - node.candidates[j].gain)) {
      child.copy(node);
      child.take(j);
      best_.offer(chosen_, node, j, j + 1, -1, survey(child));
    }
    for (Index j = branch(node, open); j >= 0; j = branch(node, open)) {
      if (visits_ > kVisitsInTurn) return left_.push_back({node, chosen_, open});
      child.copy(node);
      child.take(j);
      chosen_.push_back(node.candidates[j].feature);
      visit(open);
      chosen_.pop_back();
      node.drop(j);
    }
  }

  Team& team_;
  Index visits_ = 0;
  Records best_;
  std::vector<Branch> left_;
  std::vector<SubsetNode> nodes_;  // One for each depth.
  std::vector<Index> chosen_;
  Buffer<double> squares_, products_;
  DropBounds drops_;
};

// With WWᵀ = G⁻¹ in double-double, the rows Wᵀ[G c] have the features' and y's products.
SubsetNode plant(const FactoredSystem<DoubleDouble>& system, Team& team) {
  const Normal& normal = system.normal;
  const Factor<DoubleDouble>& factor = system.factor;
  const std::vector<Index> dependent = NullSpace<DoubleDouble>::find(system, Measure())->unidentified;
  const Index p = normal.moments.features, rank = factor.rank, target = normal.moments.target(0);
  const std::vector<DoubleDouble> w = factor.inverse_root(team);
  SubsetNode root = SubsetNode::zeros(rank, p);
  for (Index j = 0; j <= p; ++j) {
    team.poll();
    const Index column = j < p ? factor.order[j] : target;
    const DoubleDouble squares = normal.product(column, column);
    const double scale = squares.hi > 0 ? 1 / std::sqrt(squares.hi) : 0;
    std::vector<DoubleDouble> entries(rank, 0.0);
    for (Index i = 0; i < rank; ++i) {
      const Index f = factor.order[i];
      const DoubleDouble product = normal.product(std::min(f, column), std::max(f, column));
      add_multiple(entries.data(), product * normal.features[f].unit, &w[f * rank], rank);
    }
    for (Index i = 0; i < std::min(j + 1, rank); ++i) root.row(i)[j] = entries[i].hi * scale;
    if (j < p) {
      const double noise = factor.noise[column] * std::pow(scale / normal.features[column].unit, 2);
      root.candidates.push_back(
          {column, noise + kRotationNoise, 0, std::count(dependent.begin(), dependent.end(), column) > 0});
    } else {
      root.tail = std::max((squares - dot(entries.data(), entries.data(), rank)).hi, 0.0) * scale * scale;
    }
  }
  return root;
}

// The share of y's squares that the rounding of y and of the rotations could account for.
double perfect_share(const Normal& normal) {
  const Moments& moments = normal.moments;
  const Index target = moments.target(0);
  const double total = normal.product(target, target).hi;
  const double shift = moments.scaling.shift[target] * moments.scaling.scale[target];
  const double raw = moments.sum(target, target).hi + shift * shift * moments.weight().hi;
  return total > 0 ? kRotationNoise + 0x1p-104 * raw / total : 1;
}

}  // namespace

Subsets best_subsets(const Moments& moments, bool fit_intercept, Index most) {
  Team alone(0), team(kRoundNanoseconds);
  const FactoredSystem<DoubleDouble> system(moments, 0, fit_intercept, alone);
  most = std::min({most, system.factor.rank, kMostSubsetSize});
  Records best(moments.features, most, perfect_share(system.normal));
  std::vector<Branch> stack;
  if (most > 0) stack.push_back({plant(system, alone), {}, Sizes().set() >> (kMostSubsetSize - most)});

  std::vector<std::optional<Explorer>> explorers(team.size());
  while (!stack.empty()) {
    const Index size = static_cast<Index>(stack.size()), first = std::max<Index>(size - kTurnsInRound, 0);
    std::vector<Turn> turns(size - first);
    team.run(size - first, [&](Index i, int worker) {
      if (!explorers[worker]) explorers[worker].emplace(team);
      turns[i] = explorers[worker]->explore(std::move(stack[first + i]), best);
    });
    stack.resize(first);
    for (auto turn = turns.rbegin(); turn != turns.rend(); ++turn) best.merge(turn->found);
    for (Turn& turn : turns) std::move(turn.left.rbegin(), turn.left.rend(), std::back_inserter(stack));
  }
  return best.result();
}

}  // namespace fastls
