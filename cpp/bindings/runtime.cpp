#include "bindings/arrays.hpp"
#include "runtime/memory.hpp"
#include "runtime/team.hpp"

namespace fastls::bindings {

void register_runtime(py::module_& module) {
  set_interrupt_check(check_signals);
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const OutOfMemory& refusal) {
      py::set_error(PyExc_MemoryError, refusal.what());
    } catch (const std::bad_alloc&) {
      py::set_error(PyExc_MemoryError, "the process ran out of memory during the call");
    } catch (const py::cast_error&) {
      py::set_error(PyExc_TypeError, "a part of an argument has the wrong type");
    }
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
