#include "bindings/factorization.hpp"

#include "factorization/ratings/biases.hpp"
#include "factorization/ratings/implicit_prior.hpp"
#include "factorization/ratings/ridge_rows.hpp"
#include "factorization/ratings/sgd.hpp"
#include "factorization/scores.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

// The one state that is no array: it lasts for one fit, and is checked once instead of in every epoch.
// NumPy allocates the ratings because it asks for huge pages, which make the sort much faster.
struct Blocks {
  Array<std::uint32_t> storage;
  RatingBlocks ratings;
};

Axis to_axis(int axis) {
  require(axis == kUsers || axis == kItems, "there is no such axis");
  return Axis(axis);
}

Part to_part(int part) {
  require(part >= 0 && part <= static_cast<int>(Part::kAll), "there is no such part");
  return Part(part);
}

MutableSide to_mutable_side(Floats& factors, Floats& biases, Index count, Index width) {
  const Side side = to_side(factors, biases, count, width);
  return {factors.mutable_data(), biases.mutable_data(), side.count, side.width};
}

Blocks sort_ratings(const Codes& users, Index n_users, const Codes& items, Index n_items,
                    const py::array& values, double centre, double scale, double held_out_share,
                    std::uint64_t seed) {
  const Index count = values.size();
  require_shape(users, {count}, "the array of users");
  require_shape(items, {count}, "the array of items");
  require(count > 0 && n_users > 0 && n_items > 0, "there are no ratings");
  require(held_out_share >= 0 && held_out_share <= 1, "the held-out share must be from 0 to 1");
  const RawRatings raw{
      {users.data(), items.data()}, {n_users, n_items}, to_column(values), count, centre, scale};
  const double n_ids = static_cast<double>(n_users) + static_cast<double>(n_items);
  require_memory(static_cast<double>(count) * sizeof(Rating) + 8 * n_ids, "sorting the ratings");
  Array<std::uint32_t> storage(count * Index{sizeof(Rating) / sizeof(std::uint32_t)});
  auto* const ratings = reinterpret_cast<Rating*>(storage.mutable_data());
  return {storage, without_gil([&] { return RatingBlocks(raw, held_out_share, seed, ratings); })};
}

Offsets rating_counts(const Blocks& blocks, int axis, int part) {
  const auto counts = without_gil([&] { return blocks.ratings.counts(to_axis(axis), to_part(part)); });
  return to_array(counts);
}

py::tuple run_fit_biases(const Blocks& blocks, int axis, int part, const Offsets& counts,
                         const Floats& other_biases, double other_dof, double penalty) {
  Floats biases(blocks.ratings.n_ids(to_axis(axis)));
  require_shape(counts, {biases.size()}, "the array of counts");
  require_shape(other_biases, {blocks.ratings.n_ids(to_axis(1 - axis))}, "the array of biases");
  float* const out = biases.mutable_data();
  const BiasFit fit = without_gil([&] {
    return fit_biases(blocks.ratings, to_axis(axis), to_part(part), counts.data(), other_biases.data(),
                      other_dof, penalty, out);
  });
  return py::make_tuple(biases, fit.penalty, fit.dof, fit.squares);
}

py::tuple list_ratings(const Blocks& blocks, int axis, int part) {
  auto starts = without_gil([&] { return blocks.ratings.counts(to_axis(axis), to_part(part)); });
  Index total = 0;
  starts.push_back(0);
  for (Index& start : starts) total += std::exchange(start, total);
  const Offsets bounds = to_array(starts);
  Codes others(total);
  Floats values(total);
  Code* const others_out = others.mutable_data();
  float* const values_out = values.mutable_data();
  without_gil([&] { blocks.ratings.list(to_axis(axis), to_part(part), starts, others_out, values_out); });
  return py::make_tuple(bounds, others, values);
}

double run_sgd_epoch(const Blocks& blocks, int part, Floats user_factors, Floats user_biases,
                     Floats item_factors, Floats item_biases, const Floats& user_decay,
                     const Floats& item_decay, float rate, float bias_rate, float alpha, std::uint64_t seed) {
  const auto users = to_mutable_side(user_factors, user_biases, blocks.ratings.n_ids(kUsers), -1);
  const auto items = to_mutable_side(item_factors, item_biases, blocks.ratings.n_ids(kItems), users.width);
  require(users.width > 0 && users.width % kWidthStep == 0, "the factors must be padded");
  require_shape(user_decay, {users.count}, "the users' decay");
  require_shape(item_decay, {items.count}, "the items' decay");
  const SgdStep step{rate, bias_rate, alpha, {user_decay.data(), item_decay.data()}};
  return without_gil([&] { return sgd_epoch(blocks.ratings, to_part(part), users, items, step, seed); });
}

double run_squared_error(const Blocks& blocks, int part, const Floats& user_factors,
                         const Floats& user_biases, const Floats& item_factors, const Floats& item_biases) {
  const Side users = to_side(user_factors, user_biases, blocks.ratings.n_ids(kUsers));
  const Side items = to_side(item_factors, item_biases, blocks.ratings.n_ids(kItems), users.width);
  return without_gil([&] { return squared_error(blocks.ratings, to_part(part), users, items); });
}

py::tuple run_ridge_rows(const Offsets& starts, const Offsets& ends, const Codes& others,
                         const Floats& values, const Floats& fixed_factors, const Floats& fixed_biases,
                         double alpha, double least_penalty, double bias_penalty) {
  const Side fixed = to_side(fixed_factors, fixed_biases);
  const Lists lists = to_lists(starts, ends, others, values, fixed.count);
  require(least_penalty > 0 && bias_penalty > 0, "the penalties must be positive");
  require_memory(4.0 * static_cast<double>(lists.count) * static_cast<double>(fixed.width), "the factors");
  Floats factors({lists.count, fixed.width}), biases(lists.count);
  const MutableSide out = to_mutable_side(factors, biases, -1, -1);
  without_gil([&] { ridge_rows(lists, fixed, {alpha, least_penalty, bias_penalty}, out); });
  return py::make_tuple(factors, biases);
}

py::tuple run_sample_rows(const Offsets& starts, const Offsets& ends, const Codes& others,
                          const Floats& values, const Floats& fixed_factors, const Floats& fixed_biases,
                          const Floats& prior_means, const Array<double>& precisions,
                          const Floats& own_weights, const Floats& fixed_weights, std::uint64_t seed) {
  const Side fixed = to_side(fixed_factors, fixed_biases);
  const Lists lists = to_lists(starts, ends, others, values, fixed.count);
  const Index size = fixed.width + 1;
  require_shape(prior_means, {lists.count, size}, "the prior means");
  require_shape(precisions, {size}, "the precisions");
  require_shape(own_weights, {lists.count}, "the rows' weights");
  require_shape(fixed_weights, {fixed.count}, "the fixed weights");
  Floats means({lists.count, size}), draws({lists.count, size});
  Array<double> squares(lists.count);
  const RowModel model{prior_means.data(), precisions.data(), own_weights.data(), fixed_weights.data()};
  const RowDraws out{means.mutable_data(), draws.mutable_data(), squares.mutable_data()};
  without_gil([&] { sample_rows(lists, fixed, model, seed, out); });
  return py::make_tuple(means, draws, squares);
}

void run_sample_effects(const Offsets& starts, const Offsets& ends, const Codes& rows, const Floats& scales,
                        const Array<double>& row_precisions, const Array<double>& effect_precisions,
                        std::uint64_t seed, Floats effects, Floats deviations) {
  const Lists raters = to_lists(starts, ends, rows, scales.size());
  const Index width = row_precisions.size();
  require(width > 0, "there are no parameters");
  require_shape(effect_precisions, {width}, "the precisions");
  require_shape(effects, {raters.count, width}, "the effects");
  require_shape(deviations, {scales.size(), width}, "the deviations");
  const ImplicitPrior prior{scales.size(), width, row_precisions.data(), effect_precisions.data(),
                            scales.data()};
  float *const drawn = effects.mutable_data(), *const rest = deviations.mutable_data();
  without_gil([&] { sample_effects(raters, prior, seed, drawn, rest); });
}

Array<double> run_score_pairs(const Floats& user_factors, const Floats& user_biases,
                              const Floats& item_factors, const Floats& item_biases, const Codes& user_codes,
                              const Codes& item_codes) {
  const Side users = to_side(user_factors, user_biases);
  const Side items = to_side(item_factors, item_biases, -1, users.width);
  const Index count = user_codes.size();
  const Code* const rows = to_codes(user_codes, count, users.count);
  const Code* const columns = to_codes(item_codes, count, items.count);
  Array<double> scores(count);
  double* const out = scores.mutable_data();
  without_gil([&] { score_pairs(users, items, rows, columns, count, out); });
  return scores;
}

}  // namespace

void register_factorization(py::module_& module) {
  py::class_<Blocks>(module, "RatingBlocks", py::module_local());
  module.def("sort_ratings", &sort_ratings);
  module.def("rating_counts", &rating_counts);
  module.def("fit_biases", &run_fit_biases);
  module.def("list_ratings", &list_ratings);
  const auto any = py::arg(), written = py::arg().noconvert();
  module.def("sgd_epoch", &run_sgd_epoch, any, any, written, written, written, written, any, any, any, any,
             any, any);
  module.def("squared_error", &run_squared_error);
  module.def("ridge_rows", &run_ridge_rows);
  module.def("sample_rows", &run_sample_rows);
  module.def("sample_effects", &run_sample_effects, any, any, any, any, any, any, any, written, written);
  module.def("score_pairs", &run_score_pairs);
}

}  // namespace fastls::bindings
