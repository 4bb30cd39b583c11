#include "array.h"

#include <nanobind/stl/string_view.h>

#include "base/error.h"

namespace troupe::python {
namespace {

// These two are never released, as the interpreter may be gone by the time statics are destroyed.
nb::handle frameworks() {
  static constinit nb::handle module;
  if (!module) module = nb::module_::import_("troupe._arrays").release();
  return module;
}

bool is_numpy_array(nb::handle object) {
  static constinit nb::handle type;
  if (!type) type = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  return object.type().is(type);
}

nb::object expose(nb::handle object, bool is_output) {
  try {
    return frameworks().attr("expose")(object, is_output);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    throw Error(ErrorClass::type, nb::str(error.value()).c_str());  // To be given the call's name.
  }
}

nb::object allocate(const Label& label, nb::handle neighbour) {
  nb::list shape;
  for (const std::int64_t length : label.shape.lengths()) shape.append(length);
  return frameworks().attr("allocate")(static_cast<int>(label.kind), label.dtype->name, shape,
                                       label.is_on_device, neighbour);
}

}  // namespace

Array::Array(nb::handle object, Use use) : object_(nb::borrow(object)) {
  if (is_numpy_array(object) && take_buffer(object, nullptr, use)) return;
  const nb::object exposed = expose(object, use == Use::output);
  label_.kind = static_cast<Kind>(nb::cast<int>(exposed[0]));
  const nb::object carrier = exposed[1];
  if (nb::isinstance<nb::capsule>(carrier)) {
    take_capsule(carrier);
    return;
  }
  const nb::object name = exposed[2];
  const Dtype* dtype = Dtype::named(nb::cast<std::string_view>(name));
  if (!take_buffer(carrier, dtype, use)) {
    fail(ErrorClass::type,
         "the dtype is {}, but must be bool or a number in this machine's byte order, as nothing "
         "is pickled",
         nb::cast<std::string_view>(name));
  }
}

Array::Array(const Label& wanted, nb::handle neighbour)
    : Array(allocate(wanted, neighbour), Use::fresh) {
  if (label_.kind != wanted.kind) kind_to_become_ = wanted.kind;
}

Kind Array::kind_of(nb::handle object, Kind if_no_array) {
  if (object.is_none()) return if_no_array;
  return static_cast<Kind>(
      nb::cast<int>(frameworks().attr("kind_of")(object, static_cast<int>(if_no_array))));
}

nb::object Array::result() const {
  if (!kind_to_become_) return object_;
  return frameworks().attr("convert")(object_, static_cast<int>(*kind_to_become_));
}

void Array::lay_out(const void* data, auto stride_of) {
  const std::span lengths = label_.shape.lengths();
  const std::size_t bytes = label_.bytes();
  if (bytes == 0) return;
  // The last axes that lie in one run.
  std::size_t axis = lengths.size();
  auto run = static_cast<std::int64_t>(label_.dtype->bytes);
  for (; axis > 0 && (lengths[axis - 1] == 1 || stride_of(axis - 1) == run); --axis)
    run *= lengths[axis - 1];

  Bounds bounds{0, run};
  buffer = {data, bytes};
  if (axis > 0) {
    Datatype type =
        Datatype::Builder().add(0, static_cast<std::size_t>(run), Datatype(Element::byte)).build();
    while (axis-- > 0) {
      type = Datatype::Builder()
                 .add(0, static_cast<std::size_t>(lengths[axis]), stride_of(axis), type)
                 .build();
    }
    layout_ = std::make_unique<Datatype>(std::move(type));
    bounds = layout_->true_bounds();
    buffer = layout_->view(data, 1);
  }
  first_ = displaced(data, bounds.lower);
  end_ = displaced(data, bounds.upper);
}

// Returns false if the items are of no type that we know.
bool Array::take_buffer(nb::handle exporter, const Dtype* known, Use use) {
  // Without a format, NumPy exports even the types that it has no letter for.
  if (PyObject_GetBuffer(exporter.ptr(), &exported_, known ? PyBUF_STRIDES : PyBUF_RECORDS_RO) !=
      0) {
    PyErr_Clear();
    return false;
  }
  const auto item_bytes = static_cast<std::size_t>(exported_.itemsize);
  label_.dtype = known ? known : Dtype::of_format(exported_.format, item_bytes);
  const bool is_refused = use == Use::output && exported_.readonly != 0;
  if (label_.dtype == nullptr || is_refused ||
      static_cast<std::size_t>(exported_.ndim) > Shape::most_axes) {
    const int axis_count = exported_.ndim;
    PyBuffer_Release(&exported_);
    if (label_.dtype == nullptr) return false;
    if (is_refused) fail(ErrorClass::type, "out is read-only; leave out= off to get a new array");
    fail(ErrorClass::argument, "the array has {} axes, but may have at most {}", axis_count,
         Shape::most_axes);
  }
  for (int axis = 0; axis < exported_.ndim; ++axis) label_.shape.add_axis(exported_.shape[axis]);
  lay_out(exported_.buf, [&](std::size_t axis) { return exported_.strides[axis]; });
  return true;
}

void Array::take_capsule(nb::handle capsule) {
  if (!nb::try_cast(capsule, tensor_, false))
    fail(ErrorClass::type, "the array's __dlpack__ gave a capsule that cannot be read");
  const nb::dlpack::dtype type = tensor_.dtype();
  label_.dtype = type.lanes == 1 ? Dtype::of_dlpack(type.code, type.bits / 8U) : nullptr;
  if (label_.dtype == nullptr) {
    fail(ErrorClass::type, "the dtype has DLPack's code {} and {} bits, which Troupe does not know",
         int{type.code}, int{type.bits});
  }
  const int device = tensor_.device_type();
  label_.is_on_device =
      device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  if (!label_.is_on_device && device != nb::device::cpu::value &&
      device != nb::device::cuda_host::value) {
    fail(ErrorClass::type,
         "the array is on DLPack's device type {}, but must be on the CPU or CUDA", device);
  }
  for (std::size_t axis = 0; axis < tensor_.ndim(); ++axis)
    label_.shape.add_axis(static_cast<std::int64_t>(tensor_.shape(axis)));
  const auto item_bytes = static_cast<std::int64_t>(label_.dtype->bytes);
  lay_out(tensor_.data(), [&](std::size_t axis) { return tensor_.stride(axis) * item_bytes; });
}

}  // namespace troupe::python
