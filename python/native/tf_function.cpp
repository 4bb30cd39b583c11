#include "tf_function.h"

namespace troupe::python {

bool is_in_tf_function() {
  static PyObject* const name = PyUnicode_InternFromString("tensorflow");
  const nb::handle tensorflow = PyDict_GetItem(PyImport_GetModuleDict(), name);
  if (!tensorflow) return false;
  // Another thread may still be importing it.
  const nb::object inside_function = nb::getattr(tensorflow, "inside_function", nb::none());
  return !inside_function.is_none() && inside_function().is(Py_True);
}

nb::object add_to_graph(const char* call, Self self, const nb::tuple& arguments) {
  const nb::object result =
      nb::module_::import_("troupe._tf_function").attr("add_to_graph")(Comm{self}, call, arguments);
  return result.is(Py_NotImplemented) ? nb::object() : result;
}

}  // namespace troupe::python
