#include "linear/batched/hard_fits.hpp"

#include "linear/batched/wide_statistics.hpp"
#include "linear/methods/fit.hpp"
#include "linear/methods/stream.hpp"
#include "linear/moments/combining/parts.hpp"

namespace fastls::lanes {
namespace {

// The values that are copied at a time: 2 MB, on which a Gram pass outweighs its set-up.
constexpr Index kCopiedValues = Index{1} << 18;
// With fewer rows than this for each column, a part is seldom well conditioned.
constexpr Index kCopiedRowsPerColumn = 8;
// Within this factor of 1 a lane's sums have all their digits, and beyond the second the Ladder needs scales.
constexpr double kExactRange = 0x1p880, kUnscaledRange = 0x1p400;

// Some of a fit's rows, without those that are dropped, and with their weights for their age.
class OwnRows {
 public:
  OwnRows(const ManyFits& job, const OneFit& fit, RowList list) {
    const Index first = list.first, last = fit.rows.first + fit.rows.count - 1;
    std::vector<Index> places;
    if (job.missing != Missing::raise) {
      places = counted_places(job, list);
      if (static_cast<Index>(places.size()) < list.count) {
        for (const Index place : places) order_.push_back(list[place]);
        list = {order_.data(), 0, static_cast<Index>(places.size())};
      }
    }
    Rows& rows = subset_.emplace(job.rows, list).rows;
    if (!fit.windows || !fit.windows->decay()) return;
    for (Index i = 0; i < list.count; ++i) {
      const double decay = std::exp2(-fit.windows->age(first + (places.empty() ? i : places[i]), last));
      weights_.push_back(rows.weights ? decay * (*rows.weights)[i] : decay);
    }
    rows.weights = view_matrix(weights_.data(), list.count, 1, 1).columns[0];
  }

  const Rows& operator*() const { return subset_->rows; }

 private:
  std::vector<Index> order_;
  std::vector<double> weights_;
  std::optional<RowSubset> subset_;
};

// A fit's rows may be whole numbers where the table's are not. The first few nearly always show that they too
// are rounded.
std::vector<double> own_epsilons(const ManyFits& job, RowList list) {
  for (Index count = 8;; count *= 8) {
    std::vector<double> found = RowSubset(job.rows, list.part(0, count)).rows.x.epsilons();
    if (count >= list.count ||
        std::equal(found.begin(), found.end(), job.epsilon.begin(), std::greater_equal())) {
      return found;
    }
  }
}

// Returns nothing if a sum has overflowed, or has lost digits to underflow.
std::optional<Moments> moments_in_lane(const ManyFits& job, const LaneMoments<DoubleDoubles>& lanes,
                                       int lane) {
  const auto number = [lane](DoubleDoubles a) {
    return DoubleDouble(in_lane(a.hi, lane), in_lane(a.lo, lane));
  };
  const auto within = [](double value, double range) { return value > 1 / range && value < range; };
  const Shape shape(job.rows);
  Moments moments;
  const Index p = moments.features = shape.features;
  moments.targets = shape.targets;
  moments.rows = static_cast<Index>(in_lane(lanes.rows, lane));
  moments.exact = true;
  const Index m = moments.width();
  moments.scaling = {std::vector<double>(m, 0), std::vector<double>(m, 1), job.weight_scale};
  std::vector<double>& scale = moments.scaling.scale;
  moments.sums.assign((p + 2) * m, 0.0);
  const DoubleDouble weight = moments.sum(p, p) = number(lanes.weight);
  if (!within(weight.hi, kUnscaledRange)) return std::nullopt;

  // The shift is the mean's first half, so the shifted mean is its second.
  std::vector<double> rests(m);
  for (Index j = 0; j < m; ++j) {
    if (j == p) continue;
    const DoubleDouble mean = number(lanes.means[j - (j > p)]);
    const double centred = number(lanes.products[shape.diagonal(j - (j > p))]).hi;
    const double raw = centred + weight.hi * mean.hi * mean.hi;
    if (centred != 0 && !within(centred, kExactRange)) return std::nullopt;
    if (centred != 0 || mean.hi != 0) {
      if (!within(raw, kExactRange)) return std::nullopt;
      if (!within(raw, kUnscaledRange)) scale[j] = std::ldexp(1.0, -std::ilogb(raw) / 2);
    }
    moments.scaling.shift[j] = mean.hi;
    rests[j] = mean.lo * scale[j];
    moments.sum(std::min(j, p), std::max(j, p)) = weight * rests[j];
  }
  for (Index i = 0, e = 0; i < m; ++i) {
    for (Index j = i; j < (i < p ? m : i + 1); ++j) {
      if (i == p || j == p) continue;
      moments.sum(i, j) =
          times_power_of_two(times_power_of_two(number(lanes.products[e++]), scale[i]), scale[j]) +
          moments.total(i) * rests[j];
    }
  }
  return moments;
}

void write_absent(const ManyFits& job, Index place, Index rows) {
  const Index p = job.rows.x.cols, k = job.rows.y.cols;
  Stack out = job.out.from(place, p, k);
  for (const auto& [values, width] : out.floats(p, k)) {
    std::fill_n(*values, width, std::numeric_limits<double>::quiet_NaN());
  }
  *out.rank = 0;
  *out.rows = rows;
}

// `squares` ends with those of the targets.
void write(const ManyFits& job, Index place, Index rows, const Solution& solution,
           const Statistics& statistics, bool centred, const std::vector<double>& squares) {
  const Index p = job.rows.x.cols, k = job.rows.y.cols;
  const Stack out = job.out.from(place, p, k);
  std::copy_n(solution.coef.begin(), p * k, out.coef);
  std::copy_n(solution.intercept.begin(), k, out.intercept);
  std::copy_n(solution.rss.begin(), k, out.rss);
  std::copy_n(squares.end() - k, k, out.total_squares);
  std::copy_n(statistics.errors.begin(), p, out.errors);
  *out.intercept_errors = statistics.intercept_error;
  *out.effective_dof = statistics.effective_dof;
  if (out.spans_constant) *out.spans_constant = centred;
  *out.rank = statistics.rank;
  for (const Index j : solution.doubtful) job.doubtful[j] = true;
  *out.rows = rows;
}

// Solves too, unless there is a `solution`.
void finish_from_moments(const ManyFits& job, Index place, const Moments& moments,
                         std::optional<Solution> solution, Team& team) {
  Team alone = team.nested();
  Ladder ladder(moments, nullptr, job.fit_intercept, alone);
  if (!solution) solution = ladder.solve(std::vector<double>(moments.targets, job.alpha));
  const Statistics statistics = describe(ladder, job.alpha);
  Ladder with_intercept(moments, nullptr, true, alone);
  const bool centred = job.fit_intercept || describe(with_intercept, 0).rank < statistics.rank;
  write(job, place, moments.rows, *solution, statistics, centred, column_squares(moments, centred));
}

Index rank_of(const Rows& rows, bool fit_intercept) {
  const Table y{rows.count(), 1, {rows.y.columns[0]}, std::nullopt};
  return fit({rows.x, y, rows.weights}, {0.0}, fit_intercept).solution.rank[0];
}

void fit_whole(const ManyFits& job, Index place, const Rows& rows, Team& team) {
  Fit found = fit(rows, std::vector<double>(rows.y.cols, job.alpha), job.fit_intercept);
  if (found.method == Method::primal) {
    return finish_from_moments(job, place, found.moments, std::move(found.solution), team);
  }
  Team alone = team.nested();
  const Index rank = job.alpha == 0 ? found.solution.rank[0] : rank_of(rows, job.fit_intercept);
  const bool centred = job.fit_intercept || rank == found.rows || rank_of(rows, true) < rank;
  const Moments targets = gather_moments({rows.y, {rows.count(), 0, {}, std::nullopt}, rows.weights}, alone);
  std::vector<double> squares = column_squares(targets, centred);
  squares.pop_back();  // That of the ones.
  write(job, place, found.rows, found.solution,
        wide_statistics(rows, job.alpha, job.fit_intercept, rank, alone), centred, squares);
}

// Whether the fit has its min_rows. If not, it is written.
bool has_rows(const ManyFits& job, const OneFit& fit, Index rows) {
  if (rows >= job.min_rows) return true;
  counted_places(job, fit.rows);  // A bad cell is refused even where nothing is fitted.
  write_absent(job, fit.place, rows);
  return false;
}

}  // namespace

void fit_from_rows(const ManyFits& job, const OneFit& fit, Team& team) {
  const Index most = std::max(kCopiedValues / job.rows.width(), kCopiedRowsPerColumn * job.rows.x.cols);
  const bool in_place = job.missing == Missing::raise && !RowSubset::copies(job.rows, fit.rows);
  if (in_place || fit.rows.count <= most) {
    const OwnRows rows(job, fit, fit.rows);
    if (has_rows(job, fit, (*rows).count_positive())) fit_whole(job, fit.place, *rows, team);
    return;
  }
  Moments moments;
  for (Index done = 0; done < fit.rows.count; done += most) {
    team.poll();
    const OwnRows part(job, fit, fit.rows.part(done, most));
    Team alone = team.nested();
    if ((*part).count() > 0) moments = add_moments(moments, gather_part(*part, alone));
  }
  if (has_rows(job, fit, moments.rows)) finish_from_moments(job, fit.place, moments, std::nullopt, team);
}

void fit_from_lane(const ManyFits& job, const LaneMoments<DoubleDoubles>& lanes, int lane, const OneFit& fit,
                   Team& team) {
  team.poll();
  std::optional<Moments> moments =
      fit.rows.count > kFewRows ? moments_in_lane(job, lanes, lane) : std::nullopt;
  if (!moments) return fit_from_rows(job, fit, team);
  moments->epsilon = own_epsilons(job, fit.rows);
  finish_from_moments(job, fit.place, *moments, std::nullopt, team);
}

}  // namespace fastls::lanes
