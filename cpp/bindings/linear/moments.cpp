// Moments as an opaque value, with a plain state for pickles.
#include <cmath>

#include "bindings/linear/linear.hpp"
#include "linear/methods/stream.hpp"
#include "linear/moments/combining/parts.hpp"
#include "linear/moments/plan.hpp"

namespace fastls::bindings {
namespace {

using namespace py::literals;

// Pickles hold this, so it is part of the stored format. `sums` has the shape (p + 2, m, 2).
py::dict state_of(const Moments& moments) {
  const Index p = moments.features, m = moments.width();
  return py::dict(
      "sums"_a = Array<double>({p + 2, m, Index{2}}, &moments.sums.front().hi),
      "shift"_a = to_array(moments.scaling.shift, {m}), "scale"_a = to_array(moments.scaling.scale, {m}),
      "epsilon"_a = to_array(moments.epsilon, {p}), "weight_scale"_a = moments.scaling.weight_scale,
      "rows"_a = moments.rows, "exact"_a = moments.exact);
}

Moments from_state(const py::dict& state) {
  const auto field = [&](const char* name) {
    require(state.contains(name), "the stored moments are damaged");
    return py::object(state[name]);
  };
  const auto part = [&](const char* name, std::initializer_list<Index> shape) {
    const Array<double> array = field(name);
    require_shape(array, shape, "a part of the stored moments");
    std::vector<double> values(array.data(), array.data() + array.size());
    require(std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); }),
            "the stored moments are damaged");
    return values;
  };
  Moments moments;
  moments.epsilon = part("epsilon", {-1});
  moments.scaling.shift = part("shift", {-1});
  const Index p = static_cast<Index>(moments.epsilon.size()),
              m = static_cast<Index>(moments.scaling.shift.size());
  moments.features = p;
  moments.targets = m - p - 1;
  moments.scaling.scale = part("scale", {m});
  moments.scaling.weight_scale = field("weight_scale").cast<double>();
  moments.rows = field("rows").cast<Index>();
  moments.exact = py::bool_(field("exact"));
  const std::vector<double> halves = part("sums", {p + 2, m, 2});
  moments.sums.resize(halves.size() / 2);
  for (std::size_t e = 0; e < moments.sums.size(); ++e) moments.sums[e] = {halves[2 * e], halves[2 * e + 1]};
  const auto usable = [](double scale) { return std::isnormal(scale) && scale > 0; };
  // Two counts of rows must add without overflow.
  require(moments.targets >= 0 && moments.rows >= 0 && moments.rows < Index{1} << 62 &&
              (moments.rows == 0 || moments.weight().hi > 0) && usable(moments.scaling.weight_scale) &&
              std::all_of(moments.scaling.scale.begin(), moments.scaling.scale.end(), usable),
          "the stored moments are damaged");
  return moments;
}

void require_alike(const Moments& a, const Moments& b) {
  require(a.features == b.features && a.targets == b.targets, "the moments differ in their columns");
}

void register_class(py::module_& module) {
  py::class_<Moments>(module, "Moments", py::module_local())
      .def_readonly("features", &Moments::features)
      .def_readonly("targets", &Moments::targets)
      .def_readonly("rows", &Moments::rows)
      .def_readonly("exact", &Moments::exact)
      .def_property_readonly(
          "weight", [](const Moments& moments) { return moments.weight().hi / moments.scaling.weight_scale; })
      .def("state", &state_of)
      .def("centres",
           [](const Moments& moments, bool centred) { return from_halves(column_centres(moments, centred)); })
      .def("squares",
           [](const Moments& moments, bool centred) {
             return to_array(column_squares(moments, centred), {moments.width()});
           })
      .def("with_targets",
           [](const Moments& moments, Index count) {
             require(count >= 0 && count <= moments.targets, "the moments have fewer targets");
             return with_targets(moments, count);
           })
      .def("with_features", [](const Moments& moments, const Array<Index>& array) {
        require_shape(array, {-1}, "the features' sources");
        const std::vector<Index> sources(array.data(), array.data() + array.size());
        for (const Index j : sources) require(j < moments.features, "the moments have fewer features");
        return with_features(moments, sources);
      });
}

}  // namespace

void register_moments(py::module_& module) {
  register_class(module);
  module.def("load_moments", &from_state);

  // `exact` is None for the rough sums of a Newton step.
  module.def("gather_moments", [](py::handle x, py::handle y, py::handle weights, std::optional<bool> exact) {
    const Rows rows = to_rows(x, y, weights);
    return without_gil([&] {
      Team team(gather_nanoseconds(rows));
      return gather_moments(rows, exact ? plan_gram(rows, *exact) : plan_hessian(rows), team);
    });
  });

  module.def("gather_part", [](py::handle x, py::handle y, py::handle weights) {
    const Rows rows = to_rows(x, y, weights);
    return without_gil([&] {
      Team team(gather_nanoseconds(rows));
      return gather_part(rows, team);
    });
  });

  module.def("add_moments", [](const Moments& a, const Moments& b) {
    require_alike(a, b);
    return without_gil([&] { return add_moments(a, b); });
  });

  module.def("subtract_rows", [](py::handle x, py::handle y, py::handle weights, const Moments& moments) {
    const Rows rows = to_rows(x, y, weights);
    require_columns(rows, moments);
    require(rows.count() < moments.rows, "the moments have too few rows");
    return without_gil([&] {
      Team team(gather_nanoseconds(rows));
      return subtract_rows(moments, rows, team);
    });
  });

  module.def("survives_subtraction", [](const Moments& part, const Moments& whole) {
    require_alike(part, whole);
    return survives_subtraction(part, whole);
  });

  module.def("reopen_moments", [](Moments moments, const Array<double>& coef, const Array<double>& rss,
                                  py::handle alpha, bool fit_intercept) {
    require(moments.rows > 0 && moments.targets > 0, "the moments are empty");
    require_shape(coef, {moments.features, moments.targets}, "coef");
    require_shape(rss, {moments.targets}, "rss");
    const std::vector<double> alphas = to_alphas(alpha, moments.targets);
    const double *const slopes = coef.data(), *const squares = rss.data();
    const bool usable = without_gil([&] {
      Team team(factor_nanoseconds(moments));
      return reopen(moments, slopes, squares, alphas, fit_intercept, team);
    });
    return usable ? std::optional(std::move(moments)) : std::nullopt;
  });
}

}  // namespace fastls::bindings
