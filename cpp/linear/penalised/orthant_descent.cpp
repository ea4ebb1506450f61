#include "linear/penalised/orthant_descent.hpp"

#include "kernels/sparse/gram_product.hpp"

namespace fastls {
namespace {

// Enough for a condition of about a million.
constexpr Index kMostSteps = 10000;
// The steps move only a working set: the features in use, and those whose gradient was this near to l1.
constexpr double kNear = 0.9;
// All features are measured after this many steps, and then at doubling intervals up to the next figure.
constexpr Index kFirstRound = 12, kLongestRound = 96;
// A working set is made anew if a feature outside must enter, or if it could shrink to this share.
constexpr double kShrunk = 0.6;
// A stage on the way to the penalty only has to find most of the support.
constexpr double kStageTolerance = 0.05;
// A step that stopping at zero makes worse is shortened by this factor.
constexpr double kShorter = 0.25;
// The features or rows of one task, and its rows in a product with dense columns.
constexpr Index kInTask = 2048, kDenseRows = 64;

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
        all_(indices_below(z_.features)),
        all_u_(z_.features, 0.0),
        all_gradient_(z_.features),
        wr_(z_.rows),
        cut_(z_.rows),
        is_cut_(z_.rows) {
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
    for (Index i = 0; i < start.size(); ++i) all_u_[start.features[i]] = start.values[i];
  }

  void run(double tolerance) {
    measure_all();
    double fall = 0;
    for (const Index j : all_) {
      const double bound = in_lane(l1(j), 0), pull = in_lane(all_gradient_[j] - l2(j) * all_u_[j], 0);
      fall = bound > 0 ? std::max(fall, (positive_ ? pull : std::fabs(pull)) / bound) : fall;
    }
    const V last = l1_;
    for (const double factor : stages_of(fall)) l1_ = last * factor, settle(kStageTolerance);
    l1_ = last, settle(tolerance / 2);
  }

  Iterate result(int lane) const {
    Iterate out{{}, Buffer<double>(z_.features), in_lane(rss_, lane), steps_, in_lane(unsettled_, lane) == 0};
    for (const Index j : all_) {
      const double u = in_lane(all_u_[j], lane);
      out.gradient[j] = in_lane(all_gradient_[j], lane);
      if (u != 0) out.u.features.push_back(j), out.u.values.push_back(u);
    }
    return out;
  }

 private:
  // A member of the working set. The slope is that of the whole objective, downhill, and zero where the
  // coefficient should stay zero.
  struct Feature {
    V u, gradient, slope;
  };
  struct Constants {
    Index column;
    double unit, mean, squares, norm;
  };
  struct Sums {
    V a = 0.0, b = 0.0, c = 0.0;
  };

  static bool any(V values) { return largest(abs(values)) > 0; }
  V l1(Index j) const { return l1_ * quadratic_.columns[j].unit; }
  V l2(Index j) const { return l2_ * quadratic_.columns[j].unit * quadratic_.columns[j].unit; }
  bool dense() const { return !z_[0].rows; }
  Index size() const { return static_cast<Index>(working_.size()); }

  // Calls add(i, sums) for each i below `count`.
  template <class Add>
  Sums sum_over(Index count, Add add) {
    const Index tasks = ceil_div(count, kInTask);
    Buffer<Sums> parts(tasks);
    team_.run(tasks, [&](Index task, int) {
      Sums sums;
      for (Index i = task * count / tasks, end = (task + 1) * count / tasks; i < end; ++i) add(i, sums);
      parts[task] = sums;
    });
    Sums total;
    for (const Sums& part : parts) total.a += part.a, total.b += part.b, total.c += part.c;
    return total;
  }

  V slope_of(V u, V gradient, double unit) const {
    const V bound = l1_ * unit, pull = gradient - l2_ * unit * unit * u, up = pull - bound,
            down = pull + bound;
    const V from_zero = positive_ ? max(up, 0.0) : max(up, 0.0) + min(down, 0.0);
    return select(less(0.0, u), up, select(less(u, 0.0), down, from_zero));
  }

  // 1 in the lanes where this slope is too steep.
  V excess(V slope, double unit, double norm) const {
    return select(less(max(l1_ * (unit * share_), noise_ * norm), abs(slope)), 1.0, 0.0);
  }

  // The residuals and every gradient anew, without the errors that the steps have left in them.
  void measure_all() {
    const Index y = z_.features + target_;
    V level = quadratic_.mean(y), squares = square(quadratic_.columns[y].norm);
    V* const r = wr_.data();
    z_[y].for_each([=](Index i, double value) { r[i] = value; });
    for (const Index j : all_) {
      const V u = all_u_[j], term = u * quadratic_.columns[j].norm;
      if (!any(u)) continue;
      level -= u * quadratic_.mean(j), squares = madd(term, term, squares);
      team_.poll();
      z_[j].for_each([=](Index i, double value) { r[i] = madd(u, V(-value), r[i]); });
    }
    rss_ = sum_over(z_.rows, [&](Index i, Sums& sums) {
             const V error = r[i] - level;
             r[i] = error * z_.weights[i], sums.a = madd(r[i], error, sums.a);
           }).a;
    noise_ = square_root(squares) * kFloat64Floor;
    sum_over(static_cast<Index>(all_.size()),
             [&](Index i, Sums&) { all_gradient_[all_[i]] = dot_column(all_[i], r); });
  }

  V dot_column(Index j, const V* v) const {
    V total = 0.0, other = 0.0;
    z_[j].for_each(
        [&](Index row, double value) { total = madd(v[row], V(value), total), std::swap(total, other); });
    return total + other;
  }

  // From fresh gradients: which lanes are unsettled, and the working set that they need.
  void review() {
    std::vector<Index> wanted;
    bool enters = false;
    unsettled_ = 0.0;
    auto member = working_.begin();
    for (const Index j : all_) {
      const ScaledColumn& column = quadratic_.columns[j];
      const V g = all_gradient_[j],
              steep = excess(slope_of(all_u_[j], g, column.unit), column.unit, column.norm);
      const bool inside = member != working_.end() && member->column == j;
      member += inside, unsettled_ += steep;
      if (!any(all_u_[j]) && !(largest((positive_ ? g : abs(g)) - l1(j) * kNear) > 0)) continue;
      wanted.push_back(j);
      enters |= !inside && any(steep + abs(all_u_[j]));
    }
    if (!any(unsettled_)) return;
    if (enters || static_cast<double>(wanted.size()) < kShrunk * static_cast<double>(size()))
      set_working(wanted);
    for (Index i = 0; i < size(); ++i) features_[i].gradient = all_gradient_[working_[i].column];
  }

  void set_working(const std::vector<Index>& columns) {
    working_.clear(), features_.clear();
    for (const Index j : columns) {
      const ScaledColumn& column = quadratic_.columns[j];
      working_.push_back({j, column.unit, quadratic_.mean(j), column.squares, column.norm});
      features_.push_back({all_u_[j], 0.0, 0.0});
    }
    for (Buffer<V>* each : {&direction_, &image_, &overshoot_, &overshoot_image_, &scaled_})
      each->assign(size(), 0.0);
    last_squares_ = 0.0;
    if (dense()) return;

    // Sparse columns are copied row by row, so that a pass touches only the few coefficients at random.
    std::vector<Index> next(z_.rows);
    for (const Index j : columns) z_[j].for_each([&](Index i, double) { ++next[i]; });
    product_ = {};
    product_ = GramProduct(next, size());
    Sparse& matrix = product_.matrix;
    weights_.resize(z_.rows);
    for (Index i = 0; i < z_.rows; ++i)
      next[i] = matrix.starts[product_.positions[i]], weights_[product_.positions[i]] = z_.weights[i];
    for (std::int32_t number = 0; number < size(); ++number) {
      z_[columns[number]].for_each(
          [&](Index i, double value) { matrix.columns[next[i]] = number, matrix.values[next[i]++] = value; });
    }
  }

  // image_ = ZᵀW(Z·d − shift).
  GramProduct::Totals<V> multiply_direction(V shift) {
    if (!dense())
      return product_.multiply(direction_.data(), shift, nullptr, weights_.data(), image_.data(), scratch_,
                               team_);
    V* const r = wr_.data();
    team_.run(ceil_div(z_.rows, kDenseRows), [&](Index task, int) {
      const Index first = task * kDenseRows, end = std::min(z_.rows, first + kDenseRows);
      std::fill(r + first, r + end, -shift);
      for (Index i = 0; i < size(); ++i) {
        const V d = direction_[i];
        const double* const values = z_[working_[i].column].values;
        for (Index row = first; row < end; ++row) r[row] = madd(d, V(values[row]), r[row]);
      }
    });
    const Sums totals = sum_over(z_.rows, [&](Index row, Sums& sums) {
      const V weighted = r[row] * z_.weights[row];
      sums.a += weighted, sums.b = madd(weighted, r[row], sums.b), r[row] = weighted;
    });
    sum_over(size(), [&](Index i, Sums&) { image_[i] = dot_column(working_[i].column, r); });
    return {totals.a, totals.b};
  }

  // Until each slope is within this share of its l1.
  void settle(double share) {
    share_ = share, last_squares_ = 0.0;
    for (Index round = kFirstRound;; round = std::min(2 * round, kLongestRound)) {
      review();
      if (!any(unsettled_) || steps_ >= kMostSteps) return;
      for (const Index end = steps_ + round; ++steps_ < end && step();) team_.poll();
      for (Index i = 0; i < size(); ++i) all_u_[working_[i].column] = features_[i].u;
      measure_all();
    }
  }

  // Returns false if the working set has settled.
  bool step() {
    const Sums slopes = sum_over(size(), [&](Index i, Sums& sums) {
      Feature& f = features_[i];
      const Constants& c = working_[i];
      const V slope = slope_of(f.u, f.gradient, c.unit);
      const V scaled = scaled_[i] = slope / (l2_ * c.unit * c.unit + c.squares);
      sums.a = madd(scaled, slope, sums.a), sums.b = madd(scaled, f.slope, sums.b);
      sums.c += excess(slope, c.unit, c.norm);
      f.slope = slope;
    });
    if (!any(slopes.c)) return false;

    // Polak and Ribière's weight of the last direction.
    const V carry = max(select(less(0.0, last_squares_), (slopes.a - slopes.b) / last_squares_, 0.0), 0.0);
    const Sums along = sum_over(size(), [&](Index i, Sums& sums) {
      const Feature& f = features_[i];
      const Constants& c = working_[i];
      const V d = direction_[i] =
          select(less(0.0, abs(f.u)), madd(carry, direction_[i], scaled_[i]), scaled_[i]);
      sums.a = madd(d, f.slope, sums.a), sums.b = madd(d * l2_ * c.unit * c.unit, d, sums.b);
      sums.c = madd(d, V(c.mean), sums.c);
    });
    const GramProduct::Totals<V> totals = multiply_direction(along.c);
    const V descent = along.a, curvature = totals.squares + along.b;

    // A lane that has settled stays where it is, and one that points uphill starts again.
    const V moving = less(0.0, min(min(descent, curvature), slopes.c));
    V length = select(moving, descent / curvature, 0.0);
    last_squares_ = select(moving, slopes.a, 0.0);
    while (find_overshoots(length)) {
      // With H = G + diag(l2), the slopes s and the overshoots e, the step t·d − e changes the objective by
      // t (½ t dᵀHd − sᵀd) + sᵀe + eᵀH (½ e − t d).
      V change = length * (length * curvature * 0.5 - descent) + overshoot_squares() * 0.5;
      for (const Index i : crossing_) {
        const Constants& c = working_[i];
        const V e = overshoot_[i], own = l2(c.column) * (e * 0.5 - length * direction_[i]);
        change += e * (features_[i].slope + own - length * (image_[i] - totals.sum * c.mean));
      }
      const V worse = less(0.0, change);
      if (!any(select(worse, 1.0, 0.0))) break;
      length = select(worse, length * kShorter, length), last_squares_ = select(worse, 0.0, last_squares_);
    }

    const bool crossed = !crossing_.empty();
    const V level = length * totals.sum - (crossed ? multiply_overshoots() : V(0.0));
    sum_over(size(), [&](Index i, Sums&) {
      Feature& f = features_[i];
      f.u = madd(length, direction_[i], f.u);
      f.gradient += level * working_[i].mean - length * image_[i];
      if (crossed) f.u -= overshoot_[i], f.gradient += overshoot_image_[i];
    });
    return true;
  }

  // How far past zero a step of this length would take each coefficient. Returns whether it would take any.
  bool find_overshoots(V length) {
    crosses_.resize(size());
    const V bounded = positive_ ? less(0.0, V(1.0)) : less(0.0, l1_);
    sum_over(size(), [&](Index i, Sums&) {
      const V u = features_[i].u, next = madd(length, direction_[i], u);
      overshoot_[i] =
          bounded & select(less(0.0, u), min(next, 0.0), select(less(u, 0.0), max(next, 0.0), 0.0));
      crosses_[i] = any(overshoot_[i]);
    });
    crossing_.clear();
    for (Index i = 0; i < size(); ++i) {
      if (crosses_[i]) crossing_.push_back(i);
    }
    return !crossing_.empty();
  }

  // eᵀG e. Few features cross, and they are mostly rare, so only their rows are read.
  V overshoot_squares() {
    for (const Index row : cut_rows_) is_cut_[row] = false;
    cut_rows_.clear();
    V shift = 0.0, squares = 0.0;
    for (const Index i : crossing_) {
      const V e = overshoot_[i];
      shift = madd(e, V(working_[i].mean), shift);
      z_[working_[i].column].for_each([&](Index row, double value) {
        if (!is_cut_[row]) is_cut_[row] = true, cut_[row] = 0.0, cut_rows_.push_back(row);
        cut_[row] = madd(e, V(value), cut_[row]);
      });
    }
    for (const Index row : cut_rows_) squares = madd(cut_[row] * z_.weights[row], cut_[row], squares);
    return squares - shift * shift * quadratic_.columns.weight;
  }

  // After that, overshoot_image_ = ZᵀW Z·e, to be centred by the Σ w Z·e that is returned.
  V multiply_overshoots() {
    V sum = 0.0;
    for (const Index row : cut_rows_) sum += cut_[row] *= z_.weights[row];
    if (dense()) {
      sum_over(size(),
               [&](Index i, Sums&) { overshoot_image_[i] = dot_column(working_[i].column, cut_.data()); });
    } else {
      std::fill(overshoot_image_.begin(), overshoot_image_.end(), V(0.0));
      for (const Index row : cut_rows_)
        product_.row(product_.positions[row]).add_to(overshoot_image_.data(), cut_[row]);
    }
    return sum;
  }

  const ColumnQuadratic<double>& quadratic_;
  const Columns& z_;
  Index target_;
  bool positive_;
  Team& team_;
  V l1_, l2_, rss_ = 0.0, noise_ = 0.0, unsettled_ = 0.0, last_squares_ = 0.0;
  double share_ = 0;
  Index steps_ = 0;

  // The features that can enter, and for every feature its coefficient and gradient as of measure_all().
  std::vector<Index> all_;
  Buffer<V> all_u_, all_gradient_, wr_;

  std::vector<Constants> working_;
  GramProduct product_;
  std::vector<double> weights_;
  Buffer<Feature> features_;
  // The preconditioned slopes, the direction d and the overshoots e, with the products of the last two.
  Buffer<V> scaled_, direction_, overshoot_, image_, overshoot_image_, scratch_;
  // The features that cross zero, their rows, and Z·e on those.
  std::vector<Index> crossing_, cut_rows_;
  Buffer<V> cut_;
  std::vector<char> crosses_, is_cut_;
};

// Solves as many penalties from `first` on as V has lanes. Returns false if `take` did.
template <class V>
bool descend_lanes(const ColumnQuadratic<double>& quadratic, Index target, bool positive, double tolerance,
                   const std::vector<Penalty>& penalties, std::size_t& first, Support<double>& start,
                   Team& team, const std::function<bool(const Iterate&)>& take) {
  Penalty own[V::kLanes];
  for (int i = 0; i < V::kLanes; ++i) own[i] = penalties[std::min(first + i, penalties.size() - 1)];
  Descent<V> descent(quadratic, target, positive, own, start, team);
  descent.run(tolerance);
  for (int i = 0; i < V::kLanes && first < penalties.size(); ++i, ++first) {
    Iterate found = descent.result(i);
    if (!take(found)) return false;
    start = std::move(found.u);
  }
  return true;
}

}  // namespace

void descend_orthants(const ColumnQuadratic<double>& quadratic, Index target, bool positive, double tolerance,
                      const std::vector<Penalty>& penalties, Support<double> start, Team& team,
                      const std::function<bool(const Iterate&)>& take) {
  using Pair = simd::VecWithin<double, 2>;
  const Columns& z = quadratic.stored();
  require_memory(4.0 * sizeof(simd::Doubles) * static_cast<double>(z.rows + z.features), "the iterations");
  for (std::size_t first = 0; first < penalties.size();) {
    const auto descend = penalties.size() - first <= 2 ? descend_lanes<Pair> : descend_lanes<simd::Doubles>;
    if (!descend(quadratic, target, positive, tolerance, penalties, first, start, team, take)) return;
  }
}

}  // namespace fastls
