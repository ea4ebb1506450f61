#include "bindings/arrays.hpp"
#include "runtime/memory.hpp"
#include "runtime/team.hpp"

namespace fastls::bindings {

void register_runtime(py::module_& module) {
  set_interrupt_check([] {
    const py::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
  py::register_local_exception<NotFinite>(module, "NotFinite", PyExc_ValueError);

  module.def("thread_limit", &thread_limit);
  module.def("set_thread_limit", &set_thread_limit);
  module.def("require_memory",
             [](double bytes, const std::string& purpose) { require_memory(bytes, purpose.c_str()); });
  module.def("find_non_finite", [](py::handle data) {
    const Table table = to_table(data);
    return without_gil([&] { return table.find_non_finite(); });
  });
}

}  // namespace fastls::bindings
