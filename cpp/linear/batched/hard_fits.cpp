#include "linear/batched/hard_fits.hpp"

#include <limits>

#include "linear/inference/statistics.hpp"
#include "linear/methods/stream.hpp"
#include "linear/moments/parts.hpp"
#include "runtime/memory.hpp"

namespace fastls::lanes {
namespace {

// The values that are copied at a time: 2 MB, on which a Gram pass outweighs its set-up.
constexpr Index kCopiedValues = Index{1} << 18;
// With fewer rows than this for each column, a part is seldom well conditioned.
constexpr Index kCopiedRowsPerColumn = 8;

Moments moments_in_lane(const LaneMoments<DoubleDoubles>& lanes, Shape shape, int lane) {
  const auto number = [lane](DoubleDoubles a) {
    return DoubleDouble(in_lane(a.hi, lane), in_lane(a.lo, lane));
  };
  Moments moments;
  const Index p = moments.features = shape.features;
  moments.targets = shape.targets;
  moments.rows = static_cast<Index>(in_lane(lanes.rows, lane));
  moments.exact = true;
  const Index m = moments.width();
  moments.scaling.shift.assign(m, 0);
  moments.scaling.scale.assign(m, 1);
  moments.sums.assign((p + 2) * m, 0.0);
  const DoubleDouble weight = moments.sum(p, p) = number(lanes.weight);

  // The shift is the mean's first half, so the shifted mean is its second.
  std::vector<double> rests(m);
  for (Index j = 0; j < m; ++j) {
    if (j == p) continue;
    const DoubleDouble mean = number(lanes.means[j - (j > p)]);
    moments.scaling.shift[j] = mean.hi;
    rests[j] = mean.lo;
    moments.sum(std::min(j, p), std::max(j, p)) = weight * mean.lo;
  }
  for (Index i = 0, e = 0; i < m; ++i) {
    for (Index j = i; j < (i < p ? m : i + 1); ++j) {
      if (i != p && j != p) moments.sum(i, j) = number(lanes.products[e++]) + moments.total(i) * rests[j];
    }
  }
  return moments;
}

void climb_ladder(const ManyFits& job, Moments moments, Index fit, Team& team) {
  const Index p = job.rows.x.cols, k = job.rows.y.cols;
  const Stack& out = job.out;
  out.rows[fit] = moments.rows;
  if (moments.rows < job.min_rows) {
    for (const auto& [values, width] : out.floats(p, k)) {
      std::fill_n(values + fit * width, width, std::numeric_limits<double>::quiet_NaN());
    }
    out.rank[fit] = 0;
    return;
  }
  moments.epsilon = job.epsilon;
  Team alone = team.nested();
  Ladder ladder(moments, nullptr, job.fit_intercept, alone);
  const Solution solution = ladder.solve(std::vector<double>(k, job.alpha));
  const Statistics statistics = describe(ladder, job.alpha);
  std::copy_n(solution.coef.begin(), p * k, out.coef + fit * p * k);
  std::copy_n(statistics.errors.begin(), p, out.errors + fit * p);
  out.intercept_errors[fit] = statistics.intercept_error;
  out.effective_dof[fit] = statistics.effective_dof;
  out.rank[fit] = statistics.rank;
  const Normal normal(moments, 0, job.fit_intercept);
  for (Index t = 0; t < k; ++t) {
    const Index y = moments.target(t);
    const int exponent = 2 * std::ilogb(moments.scaling.scale[y]) + std::ilogb(moments.scaling.weight_scale);
    out.intercept[fit * k + t] = solution.intercept[t];
    out.rss[fit * k + t] = solution.rss[t];
    out.total_squares[fit * k + t] = std::ldexp(std::max(normal.product(y, y).hi, 0.0), -exponent);
  }
}

}  // namespace

void fit_from_rows(const ManyFits& job, RowList list, Index fit, Team& team) {
  const Index p = job.rows.x.cols, k = job.rows.y.cols, stride = p + k + 1;
  const Index most = std::min(list.count, std::max(kCopiedValues / stride, kCopiedRowsPerColumn * p));
  require_memory(8.0 * static_cast<double>(most * stride), "a copy of some rows");
  std::vector<double> values(most * stride);
  Moments moments;
  for (Index done = 0; done < list.count; done += most) {
    const Index count = list.part(done, most).count;
    // Column by column, a copy reads its rows many times, so it takes as many as stay in the cache.
    for (Index i = 0; i < count; i += Summer<DoubleDoubles>::kSteps) {
      const RowList few = list.part(done, most).part(i, Summer<DoubleDoubles>::kSteps);
      copy_rows(job.rows, few, &values[i * stride], stride, 1);
      screen_rows(job, few.count, &values[i * stride], stride, 1);
    }
    team.poll();
    Rows part{view_matrix(&values[0], count, p, stride), view_matrix(&values[p], count, k, stride), {}};
    if (job.rows.weights || job.drop_missing)
      part.weights = view_matrix(&values[p + k], count, 1, stride).columns[0];
    Team alone = team.nested();
    moments = add_moments(moments, gather_part(part, alone));
  }
  climb_ladder(job, std::move(moments), fit, team);
}

void settle(const ManyFits& job, const LaneSolver<DoubleDoubles>& solver,
            const LaneMoments<DoubleDoubles>& moments, int lane, RowList list, Index fit, Team& team) {
  solver.write(lane, 1, fit);
  if (job.out.rank[fit] == kOutOfRange) return fit_from_rows(job, list, fit, team);
  if (job.out.rank[fit] != kDoubtful) return;
  team.poll();
  climb_ladder(job, moments_in_lane(moments, Shape(job.rows), lane), fit, team);
}

}  // namespace fastls::lanes
