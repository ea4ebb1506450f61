// Copies rows of any layout and type into panels.
#pragma once

#include "kernels/panel.hpp"
#include "linear/moments/moments.hpp"

namespace fastls {

// The most rows that one read() takes.
inline constexpr Index kMostPanelRows = 256;

// Reads the rows z = [x, 1, y] of moments.hpp, without their weights. Threads may share a reader; the rows
// must outlive it.
class PanelReader {
 public:
  // Unless `shifted`, the values are only scaled, and so stay exact. Integers too large for float64 are
  // shifted either way, before they are rounded.
  PanelReader(const Rows& rows, const ColumnScaling& scaling, bool shifted = true);
  // With only these features, in rising order.
  PanelReader(const Rows& rows, const ColumnScaling& scaling, std::vector<Index> features, bool shifted);

  // The column of z that each column of a panel holds.
  const std::vector<Index>& columns() const { return columns_; }
  Index rows() const { return rows_.count(); }
  Index width() const { return static_cast<Index>(columns_.size()); }
  Index features() const { return width() - 1 - rows_.y.cols; }
  bool has_weights() const { return rows_.weights.has_value(); }
  // For each column of a panel, what is still to be added to make z.
  const double* offsets_left() const { return offset_left_.data(); }

  // Copies the given strips of `count` rows, from row `first` on, to the panel's rows from `at` on. Throws
  // NotFinite for a missing value in a categorical variable.
  void read(Index first, Index count, Panel& panel, Index at, Strips strips) const;
  void read(Index first, Index count, Panel& panel) const {
    read(first, count, panel, 0, {0, panel.strips()});
  }

  // The scaled weights of these rows.
  void read_weights(Index first, Index count, double* out) const;

  // Whether any column holds 64-bit integers.
  bool rounds() const { return rounds_; }
  // What rounding took from the integers in column j of a panel. Returns false if that is nothing.
  // `bound` is at least the magnitude of that column of z in all the rows that count.
  bool read_rests(Index j, double bound, Index first, Index count, double* out) const;

  // Replaces `ahead` with the memory of these rows.
  void look_ahead(Index first, Index count, Lookahead& ahead) const;

 private:
  // Rows `stride` bytes apart, of which `bytes` are used.
  struct Stream {
    const char* data;
    Index stride, bytes;
  };

  // The first feature of each categorical variable that is read, and its first and last panel column.
  struct Variable {
    Index head, first, last;
  };

  void read_source(Index j, Index first, Index count, double* out) const;
  template <class T>
  void read_across(Index strip, Index first, Index count, double* out) const;
  void read_down(Index strip, Index first, Index count, double* out) const;
  void read_lanes(Index strip, Index adjacent, Index done, Index first, Index count, double* out) const;
  void scatter(Index first, Index count, Panel& panel, Index at, Strips strips) const;
  void scatter_levels(const Variable& variable, Index first, Index count, Panel& panel, Index at,
                      Strips strips) const;
  void find_streams(const Table& table);

  const Rows& rows_;
  double weight_scale_;
  bool rounds_ = false;
  std::vector<Index> columns_;
  // For each panel column, z = (value − early_shift) · scale + offset + offset_left. With no source, the
  // value is zero.
  std::vector<const Column*> sources_;
  std::vector<double> early_shift_, scale_, offset_, offset_left_;
  // Sparse and categorical features have no source: their entries are scattered over the zeros. This has each
  // feature's panel column or −1, if there are such features.
  std::vector<Index> panel_columns_;
  std::vector<Variable> variables_;
  // For each strip, how many of its first columns lie side by side in the caller's rows.
  std::vector<Index> adjacent_;
  std::vector<Stream> streams_;
};

// How a pass divides its rows: chunks of whole panels, summed in order. It depends on the shape alone, so the
// result does not depend on the threads.
struct Chunks {
  // A panel's room is a multiple of this, so that a kernel may take whole vectors of rows past the last.
  static constexpr Index kRowStep = 8;
  static_assert(kRowStep % simd::Doubles::kLanes == 0);

  Index rows, panel_rows, chunk_rows;

  Chunks(Index n, Index rows_in_panel)
      : rows(n), panel_rows(std::min(rows_in_panel, round_up(n + !n, kRowStep))) {
    // Sixteen chunks or more share out evenly. Eight panels hide a chunk's merge, and 128 keep its rounding
    // small.
    chunk_rows = panel_rows * std::clamp<Index>(n / panel_rows / 16, 8, 128);
  }

  Index count() const { return ceil_div(rows, chunk_rows); }

  // Calls visit(first, count, next_count) for each panel of a chunk.
  template <class Visit>
  void for_panels(Index chunk, Visit visit) const {
    const Index end = std::min(rows, (chunk + 1) * chunk_rows);
    for (Index first = chunk * chunk_rows; first < end; first += panel_rows) {
      const Index count = std::min(panel_rows, end - first);
      visit(first, count, std::min(panel_rows, end - first - count));
    }
  }
};

}  // namespace fastls
