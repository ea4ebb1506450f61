// Absorbed effects and sandwich covariances.
#include "bindings/linear/effects.hpp"

#include "bindings/linear/linear.hpp"
#include "linear/effects/absorber.hpp"
#include "linear/inference/sandwich.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

using LevelCodes = std::pair<Array<std::int32_t>, Index>;
using RowValues = std::optional<Array<double>>;

const std::int32_t* checked_codes(const LevelCodes& given, Index rows) {
  require_shape(given.first, {rows}, "the codes");
  require(rows > 0 && effects::codes_below(given.first.data(), rows, given.second), "a code is out of range");
  return given.first.data();
}

const double* row_values(const RowValues& values, Index rows) {
  if (!values) return nullptr;
  require_shape(*values, {rows}, "the rows' values");
  return values->data();
}

// A rough time for one pass over the rows of some factors.
double factor_pass_nanoseconds(Index rows, std::size_t factors) {
  return 5.0 * static_cast<double>(rows) * static_cast<double>(factors);
}

// An Absorber, and the arrays that it views.
class BoundAbsorber {
 public:
  BoundAbsorber(const py::list& factors, Index rows)
      : given_(factors), factors_(to_factors(given_, rows)), rows_(rows) {
    require(!factors_.empty(), "there must be a factor");
    without_gil([&] {
      Team team(nanoseconds());
      absorber_.emplace(factors_, rows, team);
    });
  }

  py::list set_weights(const RowValues& weights) {
    const double* const values = row_values(weights, rows_);
    weights_ = weights;
    without_gil([&] {
      Team team(nanoseconds());
      absorber_->set_weights(values, team);
    });
    py::list levels;
    for (std::size_t f = 0; f < factors_.size(); ++f) {
      const Index count = factors_[f].levels, width = factors_[f].width();
      levels.append(py::make_tuple(to_array(absorber_->level_squares(f), {count, width}),
                                   to_array(absorber_->level_bases(f), {count, width, width})));
    }
    return levels;
  }

  py::dict remove(const py::list& given, double tolerance,
                  const std::optional<std::vector<Array<double>>>& start) {
    std::vector<Table> tables;
    Index m = 0;
    for (const py::handle each : given) {
      m += tables.emplace_back(to_table(each)).cols;
      require(tables.back().rows == rows_ || tables.back().cols == 0,
              "the tables must have the factors' rows");
      tables.back().rows = rows_;
    }
    require(m > 0 && tolerance > 0 && (!start || start->size() == factors_.size()),
            "there must be columns, a tolerance, and a start for each factor or none");
    effects::Removed earlier{{}, std::vector<double>(m), {}, {}};
    for (std::size_t f = 0; start && f < factors_.size(); ++f) {
      const Array<double>& each = (*start)[f];
      require_shape(each, {factors_[f].levels, factors_[f].width(), m}, "the start");
      earlier.effects.emplace_back(each.data(), each.data() + each.size());
    }
    require_memory(8.0 * static_cast<double>(rows_) * static_cast<double>(m), "the rows less their effects");
    Array<double> values({m, rows_});
    double* const out = values.mutable_data();
    const effects::Removed removed = without_gil([&] {
      Team team(nanoseconds() * static_cast<double>(m));
      return absorber_->remove(effects::side_by_side(tables, out, team), out, team, tolerance,
                               start ? &earlier : nullptr);
    });
    py::list effects;
    for (std::size_t f = 0; f < factors_.size(); ++f)
      effects.append(to_array(removed.effects[f], {factors_[f].levels, factors_[f].width(), m}));
    py::dict found;
    found["values"] = values.attr("T");
    found["effects"] = effects;
    found["squares"] = to_array(removed.squares);
    found["rounding"] = to_array(removed.rounding);
    return found;
  }

 private:
  double nanoseconds() const { return factor_pass_nanoseconds(rows_, factors_.size()); }

  py::tuple given_;
  std::vector<effects::Factor> factors_;
  Index rows_;
  RowValues weights_;
  std::optional<effects::Absorber> absorber_;
};

// X, y, the weights, the shift, the coefficients, the sparse features and the basis.
using ScoreArrays = std::tuple<py::handle, py::handle, py::handle, Array<double>, Array<double>,
                               std::vector<Index>, Array<double>>;

Scores to_scores(const ScoreArrays& arrays, bool dense = false) {
  const auto& [x, y, weights, shift, coef, sparse, basis] = arrays;
  Rows rows = to_rows(x, y, weights);
  const Index p = rows.x.cols;
  require(sparse.empty() ||
              (!dense && sparse[0] >= 0 && sparse.back() < p &&
               std::adjacent_find(sparse.begin(), sparse.end(), std::greater_equal<>()) == sparse.end()),
          "the sparse features are out of range");
  require_shape(shift, {rows.width()}, "shift");
  require_shape(coef, {p + 1, rows.y.cols}, "coef");
  require_shape(basis, {p + 1 - static_cast<Index>(sparse.size()), -1}, "basis");
  require(rows.count() > 0 && rows.y.cols > 0 && basis.shape(1) > 0,
          "there must be rows, targets and a basis");
  return {std::move(rows), shift.data(), coef.data(), sparse, basis.data(), basis.shape(1)};
}

Array<double> from_meat(const std::vector<double>& meat, Index size) {
  return to_array(meat, {static_cast<Index>(meat.size()) / (size * size), size, size});
}

void register_sandwich(py::module_& module) {
  module.def("sparse_features", [](py::handle x, py::handle y, py::handle weights) {
    const Rows rows = to_rows(x, y, weights);
    return without_gil([&] { return sparse_features(rows); });
  });

  module.def("independent_meat", [](const ScoreArrays& arrays, int power, const RowValues& frequencies,
                                    const RowValues& absorbed) {
    require(power >= 0 && power <= 2, "the power is out of range");
    const Scores scores = to_scores(arrays, power > 0);
    const Index n = scores.rows.count();
    const Leverages leverages{power, row_values(frequencies, n), row_values(absorbed, n)};
    return from_meat(without_gil([&] { return independent_meat(scores, leverages); }), scores.size());
  });

  module.def("serial_meat", [](const ScoreArrays& arrays, Index lags) {
    const Scores scores = to_scores(arrays, true);
    require(lags >= 0 && lags < scores.rows.count(), "the lags are out of range");
    return from_meat(without_gil([&] { return serial_meat(scores, lags); }), scores.size());
  });

  module.def("jackknife_meat", [](const ScoreArrays& arrays, const LevelCodes& codes) {
    const Scores scores = to_scores(arrays, true);
    const Clustering clustering{checked_codes(codes, scores.rows.count()), codes.second, nullptr};
    return from_meat(without_gil([&] { return jackknife_meat(scores, clustering); }), scores.size());
  });

  module.def("cluster_scores", [](const ScoreArrays& arrays, const std::vector<LevelCodes>& given) {
    const Scores scores = to_scores(arrays);
    const Index k = scores.rows.y.cols;
    std::vector<Array<double>> sums;
    std::vector<Clustering> clusterings;
    for (const LevelCodes& codes : given) {
      const std::int32_t* const checked = checked_codes(codes, scores.rows.count());
      require_memory(8.0 * static_cast<double>(codes.second) * static_cast<double>(k * scores.size()),
                     "the clusters' scores");
      sums.emplace_back(py::array::ShapeContainer{codes.second, k, scores.size()});
      clusterings.push_back({checked, codes.second, sums.back().mutable_data()});
    }
    without_gil([&] { sum_cluster_scores(scores, clusterings); });
    return sums;
  });

  module.def("meat_of_sums", [](const Array<double>& sums, const std::optional<Array<std::int64_t>>& times,
                                Index lags) {
    require_shape(sums, {-1, -1, -1}, "the sums");
    const Index count = sums.shape(0), k = sums.shape(1), size = sums.shape(2);
    require(sums.size() > 0 && (lags == 0 || (lags > 0 && lags < INT32_MAX && times)),
            "lags need sums and their times");
    if (times) require_shape(*times, {count}, "the times");
    const std::int64_t* const at = times ? times->data() : nullptr;
    return from_meat(without_gil([&] { return meat_of_sums(sums.data(), count, k, size, at, lags); }), size);
  });
}

}  // namespace

std::vector<effects::Factor> to_factors(py::handle given, Index rows) {
  std::vector<effects::Factor> factors;
  for (const py::handle each : given) {
    const auto parts = each.cast<py::tuple>();
    require((parts.size() == 2 || parts.size() == 4) && py::isinstance<Array<std::int32_t>>(parts[0]),
            "a factor needs contiguous int32 codes and its number of levels");
    const LevelCodes codes{parts[0].cast<Array<std::int32_t>>(), parts[1].cast<Index>()};
    effects::Factor& factor = factors.emplace_back(effects::Factor{checked_codes(codes, rows), codes.second});
    if (parts.size() == 2) continue;
    if (py::len(parts[2]) > 0) {
      const Table slopes = to_table(parts[2]);
      require(slopes.rows == rows && !slopes.sparse, "the slopes must be dense columns of the same rows");
      factor.slopes = slopes.columns;
    }
    factor.constant = parts[3].cast<bool>();
    require(factor.width() > 0, "a factor needs a constant or a slope");
  }
  return factors;
}

void register_effects(py::module_& module) {
  py::class_<BoundAbsorber>(module, "Absorber", py::module_local())
      .def(py::init<const py::list&, Index>())
      .def("set_weights", &BoundAbsorber::set_weights)
      .def("remove", &BoundAbsorber::remove, py::arg("tables"),
           py::arg("tolerance") = effects::Absorber::kTolerance, py::arg("start") = py::none());

  module.def(
      "drop_singletons",
      [](py::handle given, Array<std::uint8_t>& kept) {
        require_shape(kept, {-1}, "kept");
        const Index rows = kept.size();
        require(rows < INT32_MAX, "absorbed effects take under 2**31 rows");
        const std::vector<effects::Factor> factors = to_factors(given, rows);
        std::uint8_t* const flags = kept.mutable_data();
        return without_gil([&] {
          Team team(factor_pass_nanoseconds(rows, factors.size()));
          return effects::drop_singletons(factors, rows, flags, team);
        });
      },
      py::arg("factors"), py::arg("kept").noconvert());

  module.def("connected_groups",
             [](const LevelCodes& first, const LevelCodes& second, const RowValues& weights) {
               const Index rows = first.first.size();
               const effects::Factor a{checked_codes(first, rows), first.second},
                   b{checked_codes(second, rows), second.second};
               const double* const values = row_values(weights, rows);
               const effects::ConnectedGroups found = without_gil([&] {
                 Team team(0);
                 return effects::connected_groups(a, b, rows, values, team);
               });
               return py::make_tuple(found.count, to_array(found.first), to_array(found.second));
             });

  module.def("fit_computed", [](py::handle x, py::handle y, py::handle weights,
                                const std::vector<double>& rounding, bool fit_intercept) {
    Rows rows = to_rows(x, y, weights);
    require(rows.count() > 0 && rows.y.cols > 0 && static_cast<Index>(rounding.size()) == rows.x.cols,
            "there must be rows, targets, and a rounding for each feature");
    rows.x.rounding = rounding;
    return from_fit(without_gil([&] { return fit(rows, std::vector<double>(rows.y.cols), fit_intercept); }));
  });

  register_sandwich(module);
}

}  // namespace fastls::bindings
