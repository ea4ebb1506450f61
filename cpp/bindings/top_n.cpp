#include "bindings/factorization.hpp"
#include "factorization/scores.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

// Returns the places and the scores that rank(ranking) writes.
template <class Rank>
py::tuple ranked(const Lists& excluded, const Code* candidates, Index n_candidates, Index n, Rank rank) {
  require(n > 0, "n must be positive");
  require_memory(12.0 * static_cast<double>(excluded.count) * static_cast<double>(n), "the ranked items");
  Codes places({excluded.count, n});
  Array<double> scores({excluded.count, n});
  const Ranking ranking{excluded, candidates, n_candidates, n, places.mutable_data(), scores.mutable_data()};
  without_gil([&] { rank(ranking); });
  return py::make_tuple(places, scores);
}

// Without biases, it ranks by cosine.
py::tuple run_top_n(const Floats& queries, const Offsets& starts, const Offsets& ends, const Codes& excluded,
                    const Floats& factors, const std::optional<Floats>& biases, const Codes& candidates,
                    Index n) {
  const Side items = biases ? to_side(factors, *biases) : to_side(factors);
  const Lists lists = to_lists(starts, ends, excluded, items.count);
  require_shape(queries, {lists.count, items.width}, "the matrix of factors");
  return ranked(lists, to_codes(candidates, -1, items.count, 0), candidates.size(), n,
                [&](const Ranking& ranking) {
                  top_n(ranking, queries.data(), items, biases ? Similarity::kProduct : Similarity::kCosine);
                });
}

// `values` is queries × items or, if `transposed`, items × queries.
py::tuple top_n_given(const Floats& values, bool transposed, const Floats& scales, const Floats& biases,
                      const Offsets& starts, const Offsets& ends, const Codes& excluded,
                      const Codes& candidates, Index n) {
  const Index n_items = scales.size();
  const Lists lists = to_lists(starts, ends, excluded, n_items);
  const Index n_rows = transposed ? n_items : lists.count, width = transposed ? lists.count : n_items;
  require_shape(values, {n_rows, width}, "the matrix of scores");
  require_shape(biases, {n_items}, "the array of biases");
  const GivenScores given{values.data(), transposed ? 1 : width, transposed ? width : 1,
                          n_items,       scales.data(),          biases.data()};
  return ranked(lists, to_codes(candidates, -1, n_items, 0), candidates.size(), n,
                [&](const Ranking& ranking) { top_n(ranking, given); });
}

Offsets run_top_entries(const Offsets& bounds, const Array<double>& scores, Index n) {
  const Index count = bounds.size() - 1, *const edges = bounds.data();
  require(n > 0 && count >= 0, "n must be positive, and the bounds must not be empty");
  require(edges[0] >= 0 && edges[count] <= scores.size() && std::is_sorted(edges, edges + count + 1),
          "the bounds are out of range");
  require_memory(8.0 * static_cast<double>(count) * static_cast<double>(n), "the ranked items");
  Offsets entries({count, n});
  Index* const out = entries.mutable_data();
  without_gil([&] { top_entries(edges, count, scores.data(), n, out); });
  return entries;
}

}  // namespace

void register_top_n(py::module_& module) {
  module.def("top_n", &run_top_n);
  module.def("top_entries", &run_top_entries);
  module.def("top_n_given", &top_n_given);
}

}  // namespace fastls::bindings
