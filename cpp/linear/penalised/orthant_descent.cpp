#include "linear/penalised/orthant_descent.hpp"

#include <array>

namespace fastls {
namespace {

// Enough for a condition of about a million.
constexpr Index kMostSteps = 10000;
// All features are measured this often, and in between only those whose gradient was this near to l1.
constexpr Index kStepsInRound = 24;
constexpr double kNear = 0.95;
// A stage on the way to the penalty only has to find most of the support.
constexpr double kStageTolerance = 0.05;
// A step that stopping at zero makes worse is shortened by this factor.
constexpr double kShorter = 0.25;
// The features or rows of one task. A product with X is summed in kParts parts, each with its own rows.
constexpr Index kInTask = 1024, kParts = 2;
// How many features ahead a pass asks for memory.
constexpr Index kAhead = 6;

template <class V>
class Descent {
 public:
  // There is a penalty for each lane.
  Descent(const ColumnQuadratic<double>& quadratic, Index target, bool positive, const Penalty* penalties,
          const Support<double>& start, Team& team)
      : quadratic_(quadratic),
        z_(quadratic.stored()),
        target_(target),
        positive_(positive),
        team_(team),
        all_(z_.features),
        features_(z_.features),
        gradient_(z_.features),
        wr_(z_.rows),
        image_(kParts * z_.rows),
        cut_(z_.rows, 0.0) {
    std::iota(all_.begin(), all_.end(), 0);
    const ScaledColumns& columns = quadratic.columns;
    double l1[V::kLanes], l2[V::kLanes];
    for (int i = 0; i < V::kLanes; ++i) {
      l1[i] = penalties[i].l1 * columns.target(target).unit * columns.weight;
      l2[i] = penalties[i].l2 * columns.weight;
    }
    l1_ = V::load(l1), l2_ = V::load(l2);
    const ScaledPenalty heaviest(columns, target, penalties[0]);
    const auto idle = [&](Index j) { return columns[j].norm == 0 || heaviest.l1(j) == HUGE_VAL; };
    all_.erase(std::remove_if(all_.begin(), all_.end(), idle), all_.end());
    for (Index i = 0; i < start.size(); ++i) features_[start.features[i]].u = start.values[i];
  }

  void run() {
    refresh(), measure(all_);
    double fall = 0;
    for (const Index j : all_) {
      const double bound = in_lane(l1(j), 0), pull = in_lane(gradient_[j] - l2(j) * features_[j].u, 0);
      fall = bound > 0 ? std::max(fall, (positive_ ? pull : std::abs(pull)) / bound) : fall;
    }
    const V last = l1_;
    for (const double factor : stages_of(fall)) l1_ = last * factor, settle(kStageTolerance);
    l1_ = last, settle(kOptimality / 2);
  }

  Iterate result(int lane) const {
    Iterate out{{}, Buffer<double>(z_.features), in_lane(rss_, lane), steps_, in_lane(unsettled_, lane) == 0};
    for (const Index j : all_) {
      const double u = in_lane(features_[j].u, lane);
      out.gradient[j] = in_lane(gradient_[j], lane);
      if (u != 0) out.u.features.push_back(j), out.u.values.push_back(u);
    }
    return out;
  }

 private:
  struct Feature {
    // The slope is that of the whole objective, downhill, and zero where the coefficient should stay zero.
    V u = 0.0, slope = 0.0, direction = 0.0;
  };
  struct Slopes {
    V squares, cross, unsettled;
  };

  static bool any(V values) { return largest(abs(values)) > 0; }
  V l1(Index j) const { return l1_ * quadratic_.columns[j].unit; }
  V l2(Index j) const { return l2_ * quadratic_.columns[j].unit * quadratic_.columns[j].unit; }
  V inverse_diagonal(Index j) const { return V(1.0) / (l2(j) + quadratic_.columns[j].squares); }

  // Calls add(place, sums) for each place below `count`, and returns the N sums.
  template <int N, class Add>
  std::array<V, N> sums_over(Index count, Add add) {
    std::array<V, N> zeros;
    zeros.fill(0.0);
    Buffer<std::array<V, N>> parts(ceil_div(count, kInTask));
    team_.run(static_cast<Index>(parts.size()), [&](Index task, int) {
      std::array<V, N> sums = zeros;
      for (Index i = task * kInTask; i < std::min(count, (task + 1) * kInTask); ++i) add(i, sums);
      parts[task] = sums;
    });
    for (const auto& part : parts) {
      for (int n = 0; n < N; ++n) zeros[n] += part[n];
    }
    return zeros;
  }

  // The feature at this place. Those of a working set lie too far apart for the processor to fetch in time.
  Index ahead_of(const std::vector<Index>& features, Index place) const {
    const Index next = features[std::min<std::size_t>(place + kAhead, features.size() - 1)];
    if (next < z_.features) {
      const Columns::Slice column = z_[next];
      const Feature& f = features_[next];
      simd::prefetch(&f.u), simd::prefetch(&f.slope), simd::prefetch(&f.direction);
      simd::prefetch(&quadratic_.columns[next]);
      for (Index e = 0; column.rows && e < std::min<Index>(column.count, 32); e += 8)
        simd::prefetch(column.values + e), simd::prefetch(column.rows + e);
    }
    return features[place];
  }

  // out += factor · z_j. Returns what centring would have taken from each row.
  V add_column(Index j, V factor, V* out) const {
    z_[j].for_each([=](Index i, double value) { out[i] = madd(factor, V(value), out[i]); });
    return factor * quadratic_.mean(j);
  }

  // The first part of image_ becomes X · coef over these features, where coef(j, sums) may add to two sums.
  // Returns those, and the image's weighted squares.
  template <class Coef>
  std::array<V, 3> multiply(const std::vector<Index>& features, Coef coef) {
    const auto count = static_cast<Index>(features.size());
    std::array<V, 3> parts[kParts], totals{0.0, 0.0, 0.0};
    team_.run(kParts, [&](Index part, int) {
      V* const out = &image_[part * z_.rows];
      std::array<V, 3> sums{0.0, 0.0, 0.0};
      std::fill_n(out, z_.rows, 0.0);
      for (Index place = part * count / kParts; place < (part + 1) * count / kParts; ++place) {
        if (place % kInTask == 0) team_.poll();
        const Index j = ahead_of(features, place);
        if (const V factor = coef(j, sums); any(factor)) sums[2] += add_column(j, factor, out);
      }
      parts[part] = sums;
    });
    for (const auto& part : parts) {
      for (int n = 0; n < 3; ++n) totals[n] += part[n];
    }
    totals[2] = sums_over<1>(z_.rows, [&, level = totals[2]](Index i, auto& sums) {
      V value = image_[i] - level;
      for (Index part = 1; part < kParts; ++part) value += image_[part * z_.rows + i];
      image_[i] = value;
      sums[0] = madd(value * z_.weights[i], value, sums[0]);
    })[0];
    return totals;
  }

  // Until each slope is within this share of its l1.
  void settle(double share) {
    share_ = share, last_squares_ = 0.0;
    bool fresh = true;
    for (Index age = 0;; ++steps_, fresh = false) {
      if (age++ % kStepsInRound == 0) fresh = true, refresh();
      Slopes slopes = measure(fresh ? all_ : working_);
      if (!fresh && sum(slopes.unsettled) == 0) fresh = true, age = 1, refresh(), slopes = measure(all_);
      unsettled_ = slopes.unsettled;
      if (fresh && (sum(unsettled_) == 0 || steps_ >= kMostSteps)) return;
      if (fresh) choose_working_set();
      // Polak and Ribière's weight of the last direction.
      const V weight = select(less(0.0, last_squares_), (slopes.squares - slopes.cross) / last_squares_, 0.0);
      last_squares_ = slopes.squares;
      step(max(weight, 0.0));
    }
  }

  // The residuals anew, without the errors that the steps have left in them.
  void refresh() {
    const Index y = z_.features + target_;
    std::vector<Index> terms{y};
    V squares = square(quadratic_.columns[y].norm);
    for (const Index j : all_) {
      if (!any(features_[j].u)) continue;
      const V term = features_[j].u * quadratic_.columns[j].norm;
      terms.push_back(j), squares = madd(term, term, squares);
    }
    rss_ = multiply(terms, [&](Index j, auto&) { return j == y ? V(1.0) : -features_[j].u; })[2];
    for (Index i = 0; i < z_.rows; ++i) wr_[i] = image_[i] * z_.weights[i];
    noise_ = square_root(squares) * kFloat64Floor;
  }

  Slopes measure(const std::vector<Index>& features) {
    const auto sums = sums_over<3>(static_cast<Index>(features.size()), [&](Index place, auto& out) {
      const Index j = ahead_of(features, place);
      Feature& f = features_[j];
      V g = 0.0, other = 0.0;
      z_[j].for_each([&](Index i, double value) { g = madd(wr_[i], V(value), g), std::swap(g, other); });
      g += other;
      if (&features == &all_) gradient_[j] = g;
      const V bound = l1(j), pull = g - l2(j) * f.u, up = pull - bound, down = pull + bound;
      const V from_zero = positive_ ? max(up, 0.0) : max(up, 0.0) + min(down, 0.0);
      const V slope = select(less(0.0, f.u), up, select(less(f.u, 0.0), down, from_zero));
      const V scaled = slope * inverse_diagonal(j);
      const V tolerance = max(bound * share_, noise_ * quadratic_.columns[j].norm);
      out[0] = madd(scaled, slope, out[0]), out[1] = madd(scaled, f.slope, out[1]);
      out[2] += select(less(tolerance, abs(slope)), 1.0, 0.0);
      f.slope = slope;
    });
    return {sums[0], sums[1], sums[2]};
  }

  void choose_working_set() {
    working_.clear();
    for (const Index j : all_) {
      const Feature& f = features_[j];
      if (any(f.u) || largest((positive_ ? gradient_[j] : abs(gradient_[j])) - l1(j) * kNear) > 0) {
        working_.push_back(j);
      } else {
        features_[j].direction = 0.0;
      }
    }
  }

  // How far past zero a step of this length would take a coefficient.
  V overshoot(Index j, V length) const {
    const V u = features_[j].u, next = madd(length, features_[j].direction, u);
    const V past = select(less(0.0, u), min(next, 0.0), select(less(u, 0.0), max(next, 0.0), 0.0));
    return positive_ ? past : select(less(0.0, l1_), past, 0.0);
  }

  void step(V weight) {
    const auto count = static_cast<Index>(working_.size());
    const auto [descent, penalty, squares] = multiply(working_, [&](Index j, auto& sums) {
      Feature& f = features_[j];
      const V own = f.slope * inverse_diagonal(j);
      const V d = f.direction = select(less(0.0, abs(f.u)), madd(weight, f.direction, own), own);
      sums[0] = madd(d, f.slope, sums[0]), sums[1] = madd(d * l2(j), d, sums[1]);
      return d;
    });
    const V curvature = squares + penalty;
    // A lane that has settled stays where it is, and one that points uphill starts again.
    const V moving = less(0.0, min(min(descent, curvature), unsettled_));
    V length = select(moving, descent / curvature, 0.0), level = 0.0;
    last_squares_ = select(moving, last_squares_, 0.0);
    for (;;) {
      const V rise = try_length(length, descent, curvature, level), worse = less(0.0, rise);
      if (!any(select(worse, 1.0, 0.0))) break;
      length = select(worse, length * kShorter, length), last_squares_ = select(worse, 0.0, last_squares_);
      std::fill(cut_.begin(), cut_.end(), 0.0);
    }
    sums_over<1>(count, [&](Index place, auto&) {
      const Index j = working_[place];
      V& u = features_[j].u;
      u = select(less(0.0, abs(overshoot(j, length))), 0.0, madd(length, features_[j].direction, u));
    });
    sums_over<1>(z_.rows, [&](Index i, auto&) {
      wr_[i] -= (length * image_[i] - (std::exchange(cut_[i], 0.0) - level)) * z_.weights[i];
    });
  }

  // The change of the objective by the step t·d − e, where e are the overshoots. With H = G + diag(l2) and
  // the slopes s, it is t (½ t dᵀHd − sᵀd) + sᵀe + eᵀH (½ e − t d). Leaves X·e in cut_, less its `level`.
  V try_length(V length, V descent, V curvature, V& level) {
    V change = length * (length * curvature * 0.5 - descent);
    bool stopped = false;
    level = 0.0;
    std::vector<char> crosses(working_.size());
    sums_over<1>(static_cast<Index>(working_.size()),
                 [&](Index place, auto&) { crosses[place] = any(overshoot(working_[place], length)); });
    for (std::size_t place = 0; place < working_.size(); ++place) {
      if (!crosses[place]) continue;
      const Index j = working_[place];
      const V e = overshoot(j, length);
      stopped = true;
      level += add_column(j, e, cut_.data());
      change += e * (features_[j].slope + l2(j) * (e * 0.5 - length * features_[j].direction));
    }
    if (!stopped) return 0.0;
    return change + sums_over<1>(z_.rows, [&](Index i, auto& sums) {
             const V e = cut_[i] - level;
             sums[0] = madd(e * z_.weights[i], e * 0.5 - length * image_[i], sums[0]);
           })[0];
  }

  const ColumnQuadratic<double>& quadratic_;
  const Columns& z_;
  Index target_;
  bool positive_;
  Team& team_;
  std::vector<Index> all_, working_;
  Buffer<Feature> features_;
  Buffer<V> gradient_;  // As of the last time that all features were measured.
  // For each row: w·r, X·direction in parts, and what stopping at zero takes from the step.
  Buffer<V> wr_, image_, cut_;
  V l1_, l2_, rss_, noise_, unsettled_, last_squares_ = 0.0;
  double share_ = 0;
  Index steps_ = 0;
};

// Solves as many penalties from `first` on as V has lanes. Returns false if `take` did.
template <class V>
bool descend_lanes(const ColumnQuadratic<double>& quadratic, Index target, bool positive,
                   const std::vector<Penalty>& penalties, std::size_t& first, Support<double>& start,
                   Team& team, const std::function<bool(const Iterate&)>& take) {
  Penalty own[V::kLanes];
  for (int i = 0; i < V::kLanes; ++i) own[i] = penalties[std::min(first + i, penalties.size() - 1)];
  Descent<V> descent(quadratic, target, positive, own, start, team);
  descent.run();
  for (int i = 0; i < V::kLanes && first < penalties.size(); ++i, ++first) {
    Iterate found = descent.result(i);
    if (!take(found)) return false;
    start = std::move(found.u);
  }
  return true;
}

}  // namespace

void descend_orthants(const ColumnQuadratic<double>& quadratic, Index target, bool positive,
                      const std::vector<Penalty>& penalties, Support<double> start, Team& team,
                      const std::function<bool(const Iterate&)>& take) {
  using Pair = simd::VecWithin<double, 2>;
  const Columns& z = quadratic.stored();
  require_memory(4.0 * sizeof(simd::Doubles) * static_cast<double>(z.rows + z.features), "the iterations");
  for (std::size_t first = 0; first < penalties.size();) {
    const auto descend = penalties.size() - first <= 2 ? descend_lanes<Pair> : descend_lanes<simd::Doubles>;
    if (!descend(quadratic, target, positive, penalties, first, start, team, take)) return;
  }
}

}  // namespace fastls
