#include "linear/selection/held_out.hpp"

#include "kernels/product.hpp"
#include "linear/moments/reader.hpp"

namespace fastls {
namespace {

using simd::Doubles;

// At 500 columns, this many rows of coordinates and a band share the second-level cache.
constexpr Index kHeldOutRows = 96;
// The products of one task, about a millisecond's worth: enough to hide its merge.
constexpr Index kTaskProducts = 1 << 24;

// A tile's lanes run over the targets if those outnumber the fits, and otherwise over the fits. Either way,
// its band is one of `across_` with each row scaled by an entry of the other factor.
class HeldOutPass {
 public:
  struct Scratch {
    Panel panel;
    Buffer<double> weights, u, u_squared, y, inflation, band, tile, squares;
    std::vector<Index> pivotal;
  };

  HeldOutPass(const Rows& rows, const SharedFits& shared, double* errors, Team& team)
      : rows_(rows),
        shared_(shared),
        errors_(errors),
        team_(team),
        r_(shared.rank),
        k_(rows.y.cols),
        by_targets_(k_ > shared.fits),
        lanes_(by_targets_ ? k_ : shared.fits),
        others_(by_targets_ ? shared.fits : k_),
        // The spare line keeps a tile's rows from falling on the same cache sets.
        u_stride_(round_up(r_, 16) + 8),
        y_stride_(round_up(k_, Doubles::kLanes)),
        fit_stride_(round_up(shared.fits, Doubles::kLanes)),
        sum_stride_(by_targets_ ? y_stride_ : fit_stride_),
        features_{rows.x, {rows.count(), 0, {}, std::nullopt}, rows.weights},
        reader_(features_,
                {{shared.shift, shared.shift + rows.width()}, std::vector<double>(rows.width(), 1)}),
        basis_(shared.basis, rows.x.cols + 1, r_, r_),
        filters_(shared.filters, r_, shared.fits, 1, r_),
        loadings_(shared.loadings, r_, by_targets_ ? k_ : 0, k_),
        across_(by_targets_ ? loadings_ : filters_),
        least_slack_(fit_stride_, -1.0) {
    if (shared.level) std::copy_n(shared.least_slack, shared.fits, least_slack_.begin());
  }

  Scratch scratch(Index rows) const {
    using B = Buffer<double>;
    return {Panel(features_.width(), rows),
            B(rows),
            B(rows * u_stride_),
            B(rows * u_stride_),
            B(rows * y_stride_),
            B(rows * fit_stride_, 1.0),
            B(r_ * kBand),
            B(rows * kBand),
            B(others_ * sum_stride_),
            {}};
  }

  void add_panel(Index first, Index count, Scratch& s) const {
    reader_.read(first, count, s.panel);
    reader_.read_weights(first, count, s.weights.data());
    basis_.multiply({s.panel, count}, s.u.data(), u_stride_);
    rows_.y.read(first, count, s.y.data(), y_stride_);
    const double* const shift = shared_.shift + features_.width();
    for (Index i = 0; i < count; ++i) {
      for (Index t = 0; t < k_; ++t)
        s.y[i * y_stride_ + t] = (s.y[i * y_stride_ + t] - shift[t]) - shared_.origin[t];
    }
    if (shared_.level) inflate(first, count, s);

    for (Index lane = 0; lane < lanes_; lane += kBand) {
      if (lane > 0) team_.poll();
      const Index width = std::min<Index>(kBand, lanes_ - lane);
      for (Index other = 0; other < others_; ++other) {
        scale_band(lane, other, s.band.data());
        multiply_band({s.u.data(), count, u_stride_}, s.band.data(), r_, width, s.tile.data(), kBand);
        add_squares(count, lane, width, other, s);
        if (errors_) write_errors(first, count, lane, width, other, s);
      }
    }
  }

  void merge(Scratch& s, HeldOut& out) const {
    for (Index other = 0; other < others_; ++other) {
      for (Index lane = 0; lane < lanes_; ++lane) {
        out.squares[by_targets_ ? other * k_ + lane : lane * k_ + other] +=
            std::exchange(s.squares[other * sum_stride_ + lane], 0);
      }
    }
    out.pivotal.insert(out.pivotal.end(), s.pivotal.begin(), s.pivotal.end());
    s.pivotal.clear();
  }

 private:
  // inflation = 1 / (1 − h). A pivotal row loses its weight.
  void inflate(Index first, Index count, Scratch& s) const {
    for (Index e = 0; e < count * u_stride_; e += Doubles::kLanes) {
      const Doubles u = Doubles::load(&s.u[e]);
      (u * u).store(&s.u_squared[e]);
    }
    filters_.multiply({s.u_squared.data(), count, u_stride_}, s.inflation.data(), fit_stride_);
    for (Index i = 0; i < count; ++i) {
      if (s.weights[i] == 0) continue;
      Doubles lacking = -1.0;
      for (Index a = 0; a < fit_stride_; a += Doubles::kLanes) {
        double* const cell = &s.inflation[i * fit_stride_ + a];
        const Doubles slack = Doubles(1.0) - (Doubles::load(cell) + *shared_.level) * s.weights[i];
        lacking = max(lacking, Doubles::load(&least_slack_[a]) - slack);
        (Doubles(1.0) / slack).store(cell);
      }
      if (largest(lacking) < 0) continue;
      s.pivotal.push_back(first + i);
      s.weights[i] = 0;
    }
  }

  void scale_band(Index lane, Index other, double* out) const {
    const double* const band = across_.at(lane);
    const double* const scales = by_targets_ ? shared_.filters + other * r_ : shared_.loadings + other;
    const Index step = by_targets_ ? 1 : k_;
    for (Index j = 0; j < r_; ++j) {
      const Doubles scale = scales[j * step];
      for (Index e = j * kBand; e < (j + 1) * kBand; e += Doubles::kLanes) {
        (Doubles::load(band + e) * scale).store(out + e);
      }
    }
  }

  // Turns the tile's predictions into errors.
  void add_squares(Index count, Index lane, Index width, Index other, Scratch& s) const {
    const auto entries = [&](const double* row, Index at, bool along) {
      return along ? Doubles::load(row + at) : Doubles(row[other]);
    };
    for (Index v = 0; v < width; v += Doubles::kLanes) {
      double* const sum = &s.squares[other * sum_stride_ + lane + v];
      Doubles total = 0.0;
      for (Index i = 0; i < count; ++i) {
        if (s.weights[i] == 0) continue;  // Its error may be infinite.
        double* const cell = &s.tile[i * kBand + v];
        const Doubles error = (entries(&s.y[i * y_stride_], lane + v, by_targets_) - Doubles::load(cell)) *
                              entries(&s.inflation[i * fit_stride_], lane + v, !by_targets_);
        error.store(cell);
        total = madd(error * s.weights[i], error, total);
      }
      (Doubles::load(sum) + total).store(sum);
    }
  }

  void write_errors(Index first, Index count, Index lane, Index width, Index other, const Scratch& s) const {
    const Index fit = rows_.count() * k_, step = by_targets_ ? 1 : fit;
    double* const out = errors_ + first * k_ + lane * step + other * (by_targets_ ? fit : 1);
    for (Index i = 0; i < count; ++i) {
      for (Index v = 0; v < width; ++v) out[i * k_ + v * step] = s.weights[i] > 0 ? s.tile[i * kBand + v] : 0;
    }
  }

  const Rows& rows_;
  const SharedFits& shared_;
  double* errors_;
  Team& team_;
  Index r_, k_;
  bool by_targets_;
  Index lanes_, others_, u_stride_, y_stride_, fit_stride_, sum_stride_;
  Rows features_;
  PanelReader reader_;
  Bands basis_, filters_, loadings_;
  const Bands& across_;
  Buffer<double> least_slack_;
};

}  // namespace

HeldOut held_out_errors(const Rows& rows, const SharedFits& shared, double* errors) {
  const Index row_products = (shared.rank + 8) * (rows.x.cols + shared.fits * (rows.y.cols + 1));
  Team team(static_cast<double>(rows.count()) * static_cast<double>(row_products) / 16);
  Chunks chunks(rows.count(), kHeldOutRows);
  chunks.chunk_rows = chunks.panel_rows * ceil_div(kTaskProducts, row_products * chunks.panel_rows);
  const double row_values = static_cast<double>(rows.width() + 2 * shared.rank + shared.fits);
  require_memory(8 * row_values * static_cast<double>(chunks.panel_rows * team.size() + shared.rank),
                 "the held-out errors");

  const HeldOutPass pass(rows, shared, errors, team);
  HeldOut out{std::vector<double>(shared.fits * rows.y.cols), {}};
  std::vector<std::optional<HeldOutPass::Scratch>> scratch(team.size());
  team.reduce(
      chunks.count(),
      [&](Index chunk, int id) {
        if (!scratch[id]) scratch[id] = pass.scratch(chunks.panel_rows);
        chunks.for_panels(
            chunk, [&](Index first, Index count, Index) { pass.add_panel(first, count, *scratch[id]); });
      },
      [&](Index, int id) { pass.merge(*scratch[id], out); });
  return out;
}

}  // namespace fastls
