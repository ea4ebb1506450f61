// Generalised linear models. See core.pyi for the arguments.
#include <array>
#include <chrono>
#include <cmath>

#include "bindings/linear/effects.hpp"
#include "bindings/linear/linear.hpp"
#include "linear/glm/fit.hpp"
#include "runtime/memory.hpp"

namespace fastls::bindings {
namespace {

using namespace py::literals;

// The distribution, the link, the parameter and the classes.
using FamilyParts = std::tuple<std::string, std::string, double, Index>;

template <class Enum>
Enum to_enum(const std::string& name, std::initializer_list<const char*> names) {
  const auto found = std::find(names.begin(), names.end(), name);
  require(found != names.end(), "the family or its link is unknown");
  return static_cast<Enum>(found - names.begin());
}

glm::Family to_family(const FamilyParts& parts) {
  const auto& [distribution, link, parameter, classes] = parts;
  require(distribution == "multinomial" ? classes > 1 : classes == 1,
          "only a multinomial has several classes");
  return {
      to_enum<glm::Distribution>(distribution, {"binomial", "multinomial", "tweedie", "negative_binomial"}),
      to_enum<glm::Link>(link, {"logit", "probit", "log", "identity", "inverse"}), parameter, classes};
}

// `advance` is told the number of new steps, a few times a second.
glm::Model to_model(const FamilyParts& parts, bool fit_intercept, const Array<double>& means,
                    py::handle advance) {
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval(200);
  const glm::Family family = to_family(parts);
  require_shape(means, {family.classes}, "the means");
  return {family, fit_intercept, glm::Vector(means.data(), means.data() + means.size()),
          [advance, due = Clock::now() + kInterval, steps = 0]() mutable {
            if (++steps, Clock::now() < due) return;
            with_gil([&] { advance(std::exchange(steps, 0)); });
            due = Clock::now() + kInterval;
          }};
}

Rows to_glm_rows(py::handle x, py::handle y, py::handle weights) {
  Rows rows = to_rows(x, y, weights);
  require(rows.count() > 0 && rows.y.cols == 1, "there must be rows and one target");
  return rows;
}

void check_penalties(const glm::Penalties& penalties, Index features, Index classes) {
  require(!penalties.empty(), "there must be a penalty");
  for (const auto& [l1, l2] : penalties) {
    require(l1 >= 0 && l2 >= 0 && std::isfinite(l1 + l2) && (l1 > 0) == (penalties[0].first > 0),
            "the penalties must be finite and at least 0, and all or none have an l1");
  }
  require_memory(16.0 * static_cast<double>(penalties.size()) * static_cast<double>(classes) *
                     static_cast<double>(features + 1),
                 "the coefficients");
}

py::tuple from_path(const glm::Path& path, Index features, Index classes) {
  return py::make_tuple(to_array(path.coef, {static_cast<Index>(path.steps.size()), features + 1, classes}),
                        to_array(path.steps),
                        to_array(path.divergence, {path.divergence.empty() ? 0 : features, classes}));
}

using JobParts = std::tuple<py::object, py::object, FamilyParts, bool, Array<double>, glm::Penalties>;

py::list glm_paths(py::handle x, const std::vector<JobParts>& given, py::handle advance) {
  std::vector<glm::Job> jobs;
  for (const auto& [y, weights, family, fit_intercept, means, penalties] : given) {
    jobs.push_back({to_glm_rows(x, y, weights), to_model(family, fit_intercept, means, advance), penalties});
    check_penalties(penalties, jobs[0].rows.x.cols, jobs.back().model.family.classes);
  }
  const std::vector<glm::Path> paths = without_gil([&] { return glm::fit_paths(jobs); });
  py::list out;
  for (std::size_t j = 0; j < jobs.size(); ++j)
    out.append(from_path(paths[j], jobs[j].rows.x.cols, jobs[j].model.family.classes));
  return out;
}

// A Python function makes each pass: it adds up what glm_chunk returns.
class ChunkLikelihood final : public glm::Likelihood {
 public:
  explicit ChunkLikelihood(py::handle function) : function_(function) {}

  void evaluate(glm::Point& point) override {
    with_gil([&] {
      using Found = std::tuple<glm::Vector, std::array<double, 4>, std::vector<Moments>>;
      auto [gradient, totals, hessian] = function_(to_array(point.coef)).cast<Found>();
      const auto fits = [&](const Moments& each) { return each.features == features() && each.targets == 0; };
      require(gradient.size() == point.coef.size() &&
                  static_cast<Index>(hessian.size()) == glm::pair_count(family.classes) &&
                  std::all_of(hessian.begin(), hessian.end(), fits),
              "a pass over the chunks has other columns than the first");
      point.gradient = std::move(gradient), hessian_ = std::move(hessian);
      point.totals = {totals[0], totals[1], totals[2], totals[3]};
    });
  }

  Moments hessian(Index k, Index l) override { return hessian_[glm::pair_number(k, l)]; }

 private:
  py::handle function_;
  std::vector<Moments> hessian_;
};

py::tuple glm_chunk(py::handle x, py::handle y, py::handle weights, const FamilyParts& parts,
                    const glm::Vector& shift, glm::Vector coef) {
  const Rows rows = to_glm_rows(x, y, weights);
  const glm::Family family = to_family(parts);
  require(static_cast<Index>(shift.size()) == rows.x.cols &&
              static_cast<Index>(coef.size()) == (rows.x.cols + 1) * family.classes,
          "the chunk has other columns than the fit");
  glm::Point point{std::move(coef), {}, {}};
  std::vector<Moments> hessian = without_gil([&] { return glm::evaluate_chunk(rows, family, shift, point); });
  const auto [loss, curvature, magnitude, extreme] = point.totals;
  return py::make_tuple(to_array(point.gradient), to_array(glm::Vector{loss, curvature, magnitude, extreme}),
                        std::move(hessian));
}

py::dict glm_optimum(py::handle x, py::handle y, py::handle weights, const std::optional<py::array>& offsets,
                     py::handle absorbed, const FamilyParts& parts, bool fit_intercept,
                     const Array<double>& means, py::handle advance, const Array<double>& start) {
  const Rows rows = to_glm_rows(x, y, weights);
  const glm::Model model = to_model(parts, fit_intercept, means, advance);
  require(model.family.classes == 1, "there must be one class");
  require(!rows.x.sparse, "X must be a list of columns");
  if (offsets) require_shape(*offsets, {rows.count()}, "the offsets");
  const auto offset = offsets ? std::optional(to_column(*offsets)) : std::nullopt;
  const std::vector<effects::Factor> factors =
      py::len(absorbed) ? to_factors(absorbed, rows.count()) : std::vector<effects::Factor>();
  require_memory(24.0 * static_cast<double>(rows.count()), "the working response and weights");
  Array<double> response(rows.count()), information(rows.count());
  const glm::Vector earlier(start.data(), start.data() + start.size());
  double *const z = response.mutable_data(), *const w = information.mutable_data();
  const glm::Optimum out =
      without_gil([&] { return glm::maximise_likelihood(rows, offset, factors, model, earlier, z, w); });
  return py::dict("separation"_a = to_array(out.separation), "reached"_a = to_array(out.reached),
                  "response"_a = response, "information"_a = information, "deviance"_a = out.deviance,
                  "null_deviance"_a = out.null_deviance, "log_likelihood"_a = out.log_likelihood,
                  "theta"_a = out.theta, "steps"_a = out.steps);
}

}  // namespace

void register_glm(py::module_& module) {
  module.def("glm_paths", &glm_paths);
  module.def("glm_chunk", &glm_chunk);
  module.def("glm_optimum", &glm_optimum);

  module.def(
      "glm_path_of_chunks",
      [](py::handle function, Index rows, const glm::Vector& shift,
         const std::tuple<FamilyParts, bool, Array<double>, glm::Penalties>& problem, py::handle advance) {
        const glm::Model model =
            to_model(std::get<0>(problem), std::get<1>(problem), std::get<2>(problem), advance);
        const glm::Penalties& penalties = std::get<3>(problem);
        ChunkLikelihood likelihood(function);
        likelihood.family = model.family, likelihood.fit_intercept = model.fit_intercept;
        likelihood.count = rows, likelihood.shift = shift;
        check_penalties(penalties, likelihood.features(), model.family.classes);
        const glm::Path path = without_gil([&] { return glm::fit_path(likelihood, model, penalties); });
        return from_path(path, likelihood.features(), model.family.classes);
      });

  module.def(
      "drop_separated_levels",
      [](const py::array& y, const FamilyParts& parts, py::handle absorbed, Array<std::uint8_t> kept) {
        const Column column = to_column(y);
        const Index rows = y.size();
        require_shape(kept, {rows}, "kept");
        const glm::Family family = to_family(parts);
        const std::vector<effects::Factor> factors = to_factors(absorbed, rows);
        std::uint8_t* const flags = kept.mutable_data();
        return without_gil([&] { return glm::drop_separated_levels(column, rows, family, factors, flags); });
      },
      "y"_a, "family"_a, "factors"_a, "kept"_a.noconvert());
}

}  // namespace fastls::bindings
