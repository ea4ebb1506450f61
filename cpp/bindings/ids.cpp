#include "runtime/ids.hpp"

#include <cmath>
#include <cstring>

#include "bindings/arrays.hpp"
#include "runtime/memory.hpp"
#include "runtime/unaligned.hpp"

namespace fastls::bindings {

namespace {

constexpr Index kObjectsInCheck = 1 << 18;

// An array of objects in the layout of encode_text, or None unless each is a str, None or NaN.
py::object packed_text(const py::array& objects) {
  require(objects.ndim() == 1 && objects.dtype().kind() == 'O', "there must be one dimension of objects");
  const Index count = objects.size(), stride = objects.strides(0);
  require_memory(25.0 * static_cast<double>(count), "numbering the ids");
  Array<std::int64_t> offsets(count + 1);
  Array<std::uint8_t> missing(count);
  std::int64_t* const ends = offsets.mutable_data();
  std::uint8_t* const marks = missing.mutable_data();
  const auto* const cells = static_cast<const char*>(objects.data());
  std::vector<std::uint8_t> bytes(8 * count);
  ends[0] = 0;
  for (Index i = 0; i < count; ++i) {
    if (i % kObjectsInCheck == 0 && PyErr_CheckSignals() != 0) throw py::error_already_set();
    PyObject* const each = load_unaligned<PyObject*>(cells + i * stride);
    Py_ssize_t size = 0;
    marks[i] = !each || each == Py_None || (PyFloat_CheckExact(each) && std::isnan(PyFloat_AS_DOUBLE(each)));
    if (!marks[i]) {
      const char* const text = PyUnicode_CheckExact(each) ? PyUnicode_AsUTF8AndSize(each, &size) : nullptr;
      if (!text) return PyErr_Clear(), py::none();
      if (const auto end = static_cast<std::size_t>(ends[i] + size); end > bytes.size()) {
        require_memory(2.0 * static_cast<double>(end), "numbering the ids");
        bytes.resize(2 * end);
      }
      std::memcpy(bytes.data() + ends[i], text, size);
    }
    ends[i + 1] = ends[i] + size;
  }
  return py::make_tuple(offsets, to_array(bytes, {ends[count]}), missing);
}

}  // namespace

void register_ids(py::module_& module) {
  module.def("packed_text", &packed_text);

  module.def("encode_integers", [](const py::array& values) {
    const Column column = to_column(values);
    const Index count = values.size();
    require_memory(4.0 * static_cast<double>(count), "numbering the ids");
    Array<std::int32_t> codes(count);
    std::int32_t* const out = codes.mutable_data();
    const auto firsts = without_gil([&] { return encode_integers(column, count, out); });
    return py::make_tuple(to_array(firsts), codes);
  });

  module.def("encode_text", [](const Array<std::int64_t>& offsets, const Array<std::uint8_t>& bytes,
                               const std::optional<Array<std::uint8_t>>& missing) {
    const Index count = offsets.size() - 1, size = bytes.size();
    require(count >= 0 && (!missing || missing->size() == count), "there must be one more offset than rows");
    require_memory(4.0 * static_cast<double>(count), "numbering the ids");
    Array<std::int32_t> codes(count);
    std::int32_t* const out = codes.mutable_data();
    const auto* const text = reinterpret_cast<const char*>(bytes.data());
    const std::uint8_t* const marks = missing ? missing->data() : nullptr;
    const auto firsts =
        without_gil([&] { return encode_text(offsets.data(), text, size, marks, count, out); });
    return py::make_tuple(to_array(firsts), codes);
  });
}

}  // namespace fastls::bindings
