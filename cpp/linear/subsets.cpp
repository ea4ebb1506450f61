// A node has some features chosen and c candidates left. It holds [R z], the triangular factor of the
// candidates and y once the chosen features are projected out. Taking or dropping a candidate updates it by
// rotations, so every rss is as accurate as QR's. Features and y have unit norm at the root.
#include "linear/subsets.hpp"

#include <limits>

#include "linear/cholesky.hpp"
#include "linear/factor.hpp"
#include "linear/vectors.hpp"

namespace fastls {
namespace {

// The square of what a few hundred rotations leave uncertain in a column.
constexpr double kRotationNoise = 0x1p-88;
// A subset must gain this share to replace another, so that rounding does not reopen ties.
constexpr double kLeastGain = 1e-12;
// The bounds from R⁻¹ cost c³/6 a node, and are trusted while its squares stay below the second figure.
constexpr Index kMostInverted = 64;
constexpr double kMostVariance = 1e12;

struct Candidate {
  Index feature;
  double noise, gain;  // The square of what cannot be told from zero, and the fall in rss if it is taken.
};

struct SubsetNode {
  std::vector<double> values;
  std::vector<Candidate> candidates;
  Index stride = 0, height = 0;  // Rows from `height` on are zero, whatever they hold.
  double tail = 0;               // What no candidate explains: a lower bound on every rss below this node.

  Index count() const { return static_cast<Index>(candidates.size()); }
  double* row(Index i) { return &values[i * stride]; }

  // Zeroes entry (i + 1, pivot) against (i, pivot), in the columns from `from` on.
  void rotate(Index i, Index pivot, Index from) {
    double* __restrict const upper = row(i);
    double* __restrict const lower = row(i + 1);
    const double length = std::sqrt(upper[pivot] * upper[pivot] + lower[pivot] * lower[pivot]);
    if (length > 1e-150) {
      const double cosine = upper[pivot] / length, sine = lower[pivot] / length;
      for (Index j = from, end = count(); j <= end; ++j) {
        const double a = upper[j], b = lower[j];
        upper[j] = cosine * a + sine * b;
        lower[j] = cosine * b - sine * a;
      }
    }
    lower[pivot] = 0;
  }

  // Removes column j and the first `skipped` rows.
  void cut(Index j, Index skipped) {
    height -= skipped;
    for (Index i = 0; i < height; ++i) {
      const double* const from = row(i + skipped);
      if (skipped) std::copy_n(from, j, row(i));
      std::copy(from + j + 1, from + count() + 1, row(i) + j);
    }
    candidates.erase(candidates.begin() + j);
  }

  void drop(Index j) {
    cut(j, 0);
    for (Index i = j; i + 1 < height; ++i) rotate(i, i, i);
    if (height > count()) tail += std::pow(row(--height)[count()], 2);
  }

  void take(Index j) {
    for (Index i = std::min(j, height - 1); i-- > 0;) rotate(i, j, i);
    const double noise = candidates[j].noise / (row(0)[j] * row(0)[j]);
    for (Index e = 0; e < count(); ++e) candidates[e].noise += row(0)[e] * row(0)[e] * noise;
    cut(j, 1);
  }

  void copy(const SubsetNode& other) {
    values.assign(other.values.begin(), other.values.begin() + other.height * other.stride);
    candidates = other.candidates;
    stride = other.stride;
    height = other.height;
    tail = other.tail;
  }
};

// A lower bound on the smallest eigenvalue of RᵀR. It holds at every node: neither dropping columns nor
// projecting them out can lower that eigenvalue.
double eigenvalue_floor(SubsetNode& root, double estimate) {
  const Index p = root.count();
  if (root.height < p || p > kMostInverted) return 0;
  for (double guess = 0.95 * estimate; guess > 0.01; guess *= 0.9) {
    std::vector<double> gram(p * p);
    for (Index i = 0; i < p; ++i) {
      for (Index j = i; j < p; ++j) add_multiple(&gram[j * p + j], root.row(i)[j], root.row(i) + j, p - j);
      gram[i * p + i] -= guess;
    }
    if (cholesky(gram.data(), p, p)) return guess * (1 - 1e-9);
  }
  return 0;
}

class SubsetSearch {
 public:
  SubsetSearch(const Moments& moments, bool fit_intercept, Index most) : p_(moments.features), team_(0) {
    const Normal normal(moments, 0, fit_intercept);
    const Factor<Wide> factor(normal, team_);
    most_ = std::min(most, factor.rank);
    nodes_.resize(most_ + 1);
    out_.members.resize((most_ + 1) * p_);
    out_.rss.assign(most_ + 1, std::numeric_limits<double>::infinity());
    plant(normal, factor);
    eigenvalue_ = eigenvalue_floor(nodes_[0], factor.smallest);
  }

  Subsets run() {
    out_.rss[0] = 1;
    if (most_ > 0) visit();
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

  // With β = R⁻¹z: squares_ = β², and costs_ = the rise in rss from dropping each candidate alone. Returns
  // false unless the candidates are clearly independent.
  bool price(SubsetNode& node) {
    const Index c = node.count();
    if (node.height < c || c > kMostInverted) return false;
    double z[kMostInverted], reciprocals[kMostInverted], inverse[kMostInverted], doubt = 0;
    for (Index i = 0; i < c; ++i) {
      z[i] = node.row(i)[c];
      reciprocals[i] = 1 / node.row(i)[i];
    }
    squares_.resize(c);
    costs_.resize(c);
    for (Index j = 0; j < c; ++j) {
      std::fill(inverse + j, inverse + c, 0.0);
      inverse[j] = 1;
      double beta = 0, variance = 0;
      for (Index i = j; i < c; ++i) {
        const double entry = inverse[i] * reciprocals[i];
        add_multiple(inverse + i + 1, -entry, node.row(i) + i + 1, c - i - 1);
        beta += entry * z[i];
        variance += entry * entry;
      }
      doubt += variance * std::max(100 * node.candidates[j].noise, 1 / kMostVariance);
      squares_[j] = beta * beta;
      costs_[j] = beta * beta / variance;
    }
    return doubt < 1;
  }

  // The candidate to branch on, or −1 if no subset with two or more of them can improve on its size.
  Index branch(SubsetNode& node) {
    const Index c = node.count(), depth = static_cast<Index>(chosen_.size());
    Index taken = 2;
    while (taken <= c && !improves(depth + taken, node.tail)) ++taken;
    if (taken > c) return -1;
    if (!price(node)) return greediest(node);

    const auto [cheapest, dearest] = std::minmax_element(costs_.begin(), costs_.end());
    const Index choice = dearest - costs_.begin();
    offer(node, 0, c, -1, node.tail);
    offer(node, 0, c, cheapest - costs_.begin(), node.tail + *cheapest);
    // Dropping d candidates costs at least the d-th least cost, and the eigenvalue times the d least β².
    std::sort(costs_.begin(), costs_.end());
    std::sort(squares_.begin(), squares_.end());
    double dropped = squares_[0];
    for (Index d = 2; d <= c - taken; ++d) {
      dropped += squares_[d - 1];
      if (improves(depth + c - d, node.tail + std::max(costs_[d - 1], eigenvalue_ * dropped))) return choice;
    }
    return -1;
  }

  void visit() {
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
    for (Index j = branch(node); j >= 0; j = branch(node)) {
      child.copy(node);
      child.take(j);
      chosen_.push_back(node.candidates[j].feature);
      visit();
      chosen_.pop_back();
      node.drop(j);
    }
  }

  Index p_, most_ = 0, visits_ = 0;
  Team team_;
  double perfect_ = 0, eigenvalue_ = 0;
  std::vector<SubsetNode> nodes_;  // One for each depth.
  std::vector<Index> chosen_;
  std::vector<double> squares_, products_, costs_;
  Subsets out_;
};

}  // namespace

Subsets best_subsets(const Moments& moments, bool fit_intercept, Index most) {
  return SubsetSearch(moments, fit_intercept, most).run();
}

}  // namespace fastls
