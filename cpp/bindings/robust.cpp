// Robust covariances and absorbed effects.
#include "bindings/linear.hpp"
#include "linear/effects/absorb.hpp"
#include "linear/inference/sandwich.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

using LevelCodes = std::pair<Array<std::int32_t>, Index>;

const std::int32_t* checked_codes(const LevelCodes& given, Index rows) {
  require_shape(given.first, {rows}, "the codes");
  const std::int32_t* const codes = given.first.data();
  std::uint32_t highest = 0;
  for (Index i = 0; i < rows; ++i) highest = std::max(highest, static_cast<std::uint32_t>(codes[i]));
  require(given.second <= INT32_MAX && given.second > highest, "a code is out of range");
  return codes;
}

// The shift, the basis and the coefficients.
using ScoreArrays = std::tuple<Array<double>, Array<double>, Array<double>>;

Scores to_scores(const Rows& rows, const ScoreArrays& arrays) {
  const auto& [shift, basis, coef] = arrays;
  require_shape(shift, {rows.width()}, "shift");
  require_shape(basis, {rows.x.cols + 1, -1}, "basis");
  require_shape(coef, {rows.x.cols + 1, rows.y.cols}, "coef");
  require(rows.count() > 0 && rows.y.cols > 0 && basis.shape(1) > 0,
          "there must be rows, targets and a basis");
  return {basis.shape(1), shift.data(), basis.data(), coef.data()};
}

py::dict absorb(py::handle x, py::handle y, py::handle weights, const std::vector<LevelCodes>& given) {
  const Rows rows = to_rows(x, y, weights);
  require(rows.count() > 0 && rows.y.cols > 0 && !given.empty(), "there must be rows, a target and a factor");
  std::vector<effects::Levels> factors;
  for (const LevelCodes& codes : given) factors.push_back({checked_codes(codes, rows.count()), codes.second});
  effects::Absorbed out = without_gil([&] { return effects::absorb(rows, factors); });

  const Index m = rows.x.cols + rows.y.cols;
  py::dict found = from_fit(std::move(*out.fit));
  double* const values = out.values.get();
  const py::capsule owner(values, [](void* data) { delete[] static_cast<double*>(data); });
  out.values.release();
  found["values"] = Array<double>({out.rows, m}, values, owner);
  found["kept"] = to_array(out.kept, {rows.count()});
  found["means"] = to_array(out.means, {m});
  found["squares"] = to_array(out.squares, {m});
  found["unconverged"] = out.unconverged;
  py::list levels;
  for (std::size_t f = 0; f < factors.size(); ++f) {
    const Index count = factors[f].levels;
    levels.append(py::make_tuple(to_array(out.weights[f], {count}), to_array(out.effects[f], {count, m})));
  }
  found["levels"] = levels;
  return found;
}

}  // namespace

void register_robust(py::module_& module) {
  module.def("absorb", &absorb);

  module.def("meat", [](py::handle x, py::handle y, py::handle weights, const ScoreArrays& arrays, int power,
                        Index lags) {
    const Rows rows = to_rows(x, y, weights);
    const Scores scores = to_scores(rows, arrays);
    require(power >= 0 && power <= 2 && lags >= 0 && lags < rows.count(),
            "the power or the lags are out of range");
    const std::vector<double> meat = without_gil(
        [&] { return lags > 0 ? serial_meat(rows, scores, lags) : independent_meat(rows, scores, power); });
    return to_array(meat, {rows.y.cols, scores.rank, scores.rank});
  });

  module.def("cluster_scores", [](py::handle x, py::handle y, py::handle weights, const ScoreArrays& arrays,
                                  const std::vector<LevelCodes>& given) {
    const Rows rows = to_rows(x, y, weights);
    const Scores scores = to_scores(rows, arrays);
    std::vector<Array<double>> sums;
    std::vector<Clustering> clusterings;
    for (const LevelCodes& codes : given) {
      const std::int32_t* const checked = checked_codes(codes, rows.count());
      require_memory(8.0 * codes.second * rows.y.cols * scores.rank, "the clusters' scores");
      Array<double>& each =
          sums.emplace_back(py::array::ShapeContainer{codes.second, rows.y.cols, scores.rank});
      std::fill_n(each.mutable_data(), each.size(), 0.0);
      clusterings.push_back({checked, each.mutable_data()});
    }
    without_gil([&] { add_cluster_scores(rows, scores, clusterings); });
    return sums;
  });
}

}  // namespace fastls::bindings
