// Depth-first branch and bound: take a candidate, search below it, drop it. See subset_node.hpp.
#include "linear/subsets.hpp"

#include <bitset>
#include <limits>

#include "linear/factor.hpp"
#include "linear/subset_node.hpp"

namespace fastls {
namespace {

// The square of what a few hundred rotations leave uncertain in a column.
constexpr double kRotationNoise = 0x1p-88;
// A subset must gain this share to replace another, so that rounding does not reopen ties.
constexpr double kLeastGain = 1e-12;

using Sizes = std::bitset<kMostSubsetSize + 1>;

class SubsetSearch {
 public:
  SubsetSearch(const Moments& moments, bool fit_intercept, Index most) : p_(moments.features), team_(0) {
    const Normal normal(moments, 0, fit_intercept);
    const Factor<Wide> factor(normal, team_);
    most_ = std::min({most, factor.rank, kMostSubsetSize});
    nodes_.resize(most_ + 1);
    out_.members.resize((most_ + 1) * p_);
    out_.rss.assign(most_ + 1, std::numeric_limits<double>::infinity());
    plant(normal, factor);
  }

  Subsets run() {
    out_.rss[0] = 1;
    if (most_ > 0) visit(Sizes().set() >> (kMostSubsetSize - most_));
    const auto reached = [](double rss) { return std::isfinite(rss); };
    out_.rss.erase(std::find_if_not(out_.rss.begin(), out_.rss.end(), reached), out_.rss.end());
    for (double& rss : out_.rss) rss = rss > perfect_ ? rss : 0;
    return out_;
  }

 private:
  // With WWᵀ = G⁻¹ in double-double, the rows Wᵀ[G c] have the features' and y's products.
  void plant(const Normal& normal, const Factor<Wide>& factor) {
    const Index rank = factor.rank, target = normal.moments.target(0);
    const std::vector<Wide> w = factor.inverse_root(team_);
    const Wide total = normal.product(target, target);
    const double shift = normal.moments.frame.shift[target] * normal.moments.frame.scale[target];
    const double raw = normal.moments.sum(target, target).hi + shift * shift * normal.moments.weight().hi;
    perfect_ = total.hi > 0 ? kRotationNoise + 0x1p-104 * raw / total.hi : 1;

    SubsetNode& root = nodes_[0] = {std::vector<double>(rank * (p_ + 1)), {}, p_ + 1, rank, 0};
    for (Index j = 0; j <= p_; ++j) {
      team_.poll();
      const Index column = j < p_ ? factor.order[j] : target;
      const Wide squares = normal.product(column, column);
      const double scale = squares.hi > 0 ? 1 / std::sqrt(squares.hi) : 0;
      std::vector<Wide> entries(rank, 0.0);
      for (Index i = 0; i < rank; ++i) {
        const Index f = factor.order[i];
        const Wide product = normal.product(std::min(f, column), std::max(f, column));
        add_multiple(entries.data(), product * normal.features[f].unit, &w[f * rank], rank);
      }
      for (Index i = 0; i < std::min(j + 1, rank); ++i) root.row(i)[j] = entries[i].hi * scale;
      if (j < p_) {
        const double noise = factor.noise[column] * std::pow(scale / normal.features[column].unit, 2);
        root.candidates.push_back({column, noise + kRotationNoise, 0});
      } else {
        root.tail = std::max((squares - dot(entries.data(), entries.data(), rank)).hi, 0.0) * scale * scale;
      }
    }
  }

  bool improves(Index size, double rss) const {
    return size <= most_ && std::max(rss, perfect_) < out_.rss[size] * (1 - kLeastGain);
  }

  // Offers the chosen features together with the candidates first … end − 1, less `without`.
  void offer(const SubsetNode& node, Index first, Index end, Index without, double rss) {
    const Index size = static_cast<Index>(chosen_.size()) + end - first - (without >= 0);
    if (!improves(size, rss)) return;
    out_.rss[size] = std::max(rss, perfect_);
    std::uint8_t* const members = &out_.members[size * p_];
    std::fill_n(members, p_, 0);
    for (const Index feature : chosen_) members[feature] = 1;
    for (Index j = first; j < end; ++j) members[node.candidates[j].feature] = j != without;
  }

  static Index greediest(const SubsetNode& node) {
    const auto lower = [](const Candidate& a, const Candidate& b) { return a.gain < b.gain; };
    return std::max_element(node.candidates.begin(), node.candidates.end(), lower) - node.candidates.begin();
  }

  // Fills in the gains, drops the candidates that the chosen features span, and returns the rss of those.
  double survey(SubsetNode& node) {
    const Index c = node.count();
    squares_.assign(c + 1, 0);
    products_.assign(c + 1, 0);
    for (Index i = 0; i < node.height; ++i) {
      const double* const row = node.row(i);
      for (Index j = i; j <= c; ++j) squares_[j] += row[j] * row[j];
      add_multiple(&products_[i], row[c], row + i, c - i);
    }
    const double rss = node.tail + squares_[c];
    for (Index j = c; j-- > 0;) {
      if (squares_[j] > node.candidates[j].noise) {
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
      for (Index size = 0; size <= most_; ++size) {
        const Index dropped = depth + c - size;
        if (open[size])
          open[size] = size >= depth + 2 && dropped >= 0 && improves(size, node.tail + bound(dropped));
      }
      return open.any();
    };
    if (!narrow([](Index) { return 0.0; })) return -1;
    if (!drops_.price(node)) return greediest(node);

    offer(node, 0, c, -1, node.tail);
    offer(node, 0, c, drops_.cheapest(), node.tail + drops_.singly(1));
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
    if (const Index j = greediest(node); improves(depth + 1, rss * (1 - 1e-14) - node.candidates[j].gain)) {
      child.copy(node);
      child.take(j);
      offer(node, j, j + 1, -1, survey(child));
    }
    for (Index j = branch(node, open); j >= 0; j = branch(node, open)) {
      child.copy(node);
      child.take(j);
      chosen_.push_back(node.candidates[j].feature);
      visit(open);
      chosen_.pop_back();
      node.drop(j);
    }
  }

  Index p_, most_ = 0, visits_ = 0;
  Team team_;
  double perfect_ = 0;
  std::vector<SubsetNode> nodes_;  // One for each depth.
  std::vector<Index> chosen_;
  std::vector<double> squares_, products_;
  DropBounds drops_;
  Subsets out_;
};

}  // namespace

Subsets best_subsets(const Moments& moments, bool fit_intercept, Index most) {
  return SubsetSearch(moments, fit_intercept, most).run();
}

}  // namespace fastls
