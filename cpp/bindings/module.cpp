#include <pybind11/pybind11.h>

namespace fastls::bindings {

void register_descent(pybind11::module_& module);
void register_factorization(pybind11::module_& module);
void register_ranking(pybind11::module_& module);
void register_top_n(pybind11::module_& module);
void register_fmlp(pybind11::module_& module);
void register_frames(pybind11::module_& module);
void register_glm(pybind11::module_& module);
void register_ids(pybind11::module_& module);
void register_many(pybind11::module_& module);
void register_effects(pybind11::module_& module);
void register_runtime(pybind11::module_& module);
void register_moments(pybind11::module_& module);
void register_linear(pybind11::module_& module);
void register_sparse(pybind11::module_& module);
void register_choosing(pybind11::module_& module);
void register_penalised(pybind11::module_& module);

PYBIND11_MODULE(core, module) {
  // One call for each topic.
  register_runtime(module);
  register_moments(module);
  register_linear(module);
  register_frames(module);
  register_effects(module);
  register_many(module);
  register_sparse(module);
  register_choosing(module);
  register_penalised(module);
  register_glm(module);
  register_descent(module);
  register_fmlp(module);
  register_ids(module);
  register_factorization(module);
  register_ranking(module);
  register_top_n(module);
}

}  // namespace fastls::bindings
