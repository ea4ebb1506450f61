// Copies rows of any layout and type into panels.
#pragma once

#include "linear/kernels/panel.hpp"
#include "linear/moments/moments.hpp"

namespace fastls {

// The most rows that one read() takes.
inline constexpr Index kMostPanelRows = 256;

// Reads the rows z = [x, 1, y] of moments.hpp, without their weights. Threads may share a reader; the rows
// must outlive it.
class PanelReader {
 public:
  // Unless `shifted`, the values are only scaled, and so stay exact.
  PanelReader(const Rows& rows, const ColumnScaling& scaling, bool shifted = true);

  // Copies the given strips of `count` rows, from row `first` on, to the panel's rows from `at` on.
  void read(Index first, Index count, Panel& panel, Index at, Strips strips) const;
  void read(Index first, Index count, Panel& panel) const {
    read(first, count, panel, 0, {0, panel.strips()});
  }

  // The scaled weights of these rows.
  void read_weights(Index first, Index count, double* out) const;

  // Replaces `ahead` with the memory of these rows.
  void look_ahead(Index first, Index count, Lookahead& ahead) const;

 private:
  // Rows `stride` bytes apart, of which `bytes` are used.
  struct Stream {
    const char* data;
    Index stride, bytes;
  };

  template <class T>
  void read_across(Index strip, Index first, Index count, double* out) const;
  void read_down(Index strip, Index first, Index count, double* out) const;
  void scatter(Index first, Index count, Panel& panel, Index at, Strips strips) const;
  void find_streams(const Table& table);

  const Rows& rows_;
  double weight_scale_;
  // For each panel column, z = value · scale + offset. With no source, the value is zero.
  std::vector<const Column*> sources_;
  std::vector<double> scale_, offset_;
  // For each strip, how many of its first columns lie side by side in the caller's rows.
  std::vector<Index> adjacent_;
  std::vector<Stream> streams_;
};

// How a pass divides its rows: chunks of whole panels, summed in order. It depends on the shape alone, so the
// result does not depend on the threads.
struct Chunks {
  Index rows, panel_rows, chunk_rows;

  Chunks(Index n, Index rows_in_panel) : rows(n), panel_rows(std::min(rows_in_panel, round_up(n + !n, 8))) {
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
