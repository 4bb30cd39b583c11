#include "array.h"

#include <nanobind/stl/string_view.h>
#include <numpy/arrayobject.h>

#include "base/error.h"
#include "runtime/process.h"

namespace troupe::python {
namespace {

// It is never released, as the interpreter may be gone by the time statics are destroyed.
nb::handle frameworks() {
  static constinit nb::handle module;
  if (!module) module = nb::module_::import_("troupe._arrays").release();
  return module;
}

bool is_numpy_array(nb::handle object) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  return PyArray_CheckExact(object.ptr());
}

// Null unless it is one of NumPy's own numbers, in this machine's byte order.
const Dtype* dtype_of(const PyArrayObject* array) {
  static const auto by_number = [] {
    static_assert(sizeof(long) == 8);
    const std::pair<NPY_TYPES, std::string_view> names[] = {
        {NPY_BOOL, "bool"},        {NPY_BYTE, "int8"},          {NPY_UBYTE, "uint8"},
        {NPY_SHORT, "int16"},      {NPY_USHORT, "uint16"},      {NPY_INT, "int32"},
        {NPY_UINT, "uint32"},      {NPY_LONG, "int64"},         {NPY_ULONG, "uint64"},
        {NPY_LONGLONG, "int64"},   {NPY_ULONGLONG, "uint64"},   {NPY_HALF, "float16"},
        {NPY_FLOAT, "float32"},    {NPY_DOUBLE, "float64"},     {NPY_LONGDOUBLE, "longdouble"},
        {NPY_CFLOAT, "complex64"}, {NPY_CDOUBLE, "complex128"}, {NPY_CLONGDOUBLE, "clongdouble"}};
    std::array<const Dtype*, NPY_NTYPES_LEGACY> table{};
    for (const auto& [number, name] : names) table.at(number) = Dtype::named(name);
    return table;
  }();
  const auto number = static_cast<std::size_t>(PyArray_TYPE(array));
  return number < by_number.size() && PyArray_ISNOTSWAPPED(array) ? by_number[number] : nullptr;
}

nb::object expose(nb::handle object, bool is_output) {
  try {
    return frameworks().attr("expose")(object, is_output);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    throw Error(ErrorClass::type, nb::str(error.value()).c_str());  // To be given the call's name.
  }
}

// Memory that other members on the node can map, or None.
nb::object shared_room_for(const Metadata& metadata) {
  const std::size_t bytes = metadata.bytes();
  shm::Heap& heap = Process::get().engine.heap;
  // A fork must copy it all, and a program that keeps its results has not asked for that.
  constexpr std::size_t most_shared_bytes = 256 << 20;
  if (metadata.is_on_device || heap.bytes_in_use() + bytes > most_shared_bytes) return nb::none();
  void* memory = heap.allocate(bytes);
  if (memory == nullptr) return nb::none();
  const nb::capsule owner(memory,
                          [](void* block) noexcept { Process::get().engine.heap.release(block); });
  return nb::cast(nb::ndarray<nb::numpy, std::uint8_t>(memory, {bytes}, owner));
}

nb::object allocate(const Metadata& metadata, nb::handle neighbour) {
  nb::list shape;
  for (const std::int64_t length : metadata.shape.lengths()) shape.append(length);
  return frameworks().attr("allocate")(static_cast<int>(metadata.kind), metadata.dtype->name, shape,
                                       metadata.is_on_device, neighbour, shared_room_for(metadata));
}

}  // namespace

Array::Array(nb::handle object, Use use) : object_(nb::borrow(object)) {
  if (is_numpy_array(object) && take_numpy(object, nullptr, use)) return;
  const nb::object exposed = expose(object, use == Use::output);
  metadata_.kind = static_cast<Kind>(nb::cast<int>(exposed[0]));
  carrier_ = exposed[1];
  if (!is_numpy_array(carrier_)) {
    take_capsule(carrier_, use);
    return;
  }
  const nb::object name = exposed[2];
  const Dtype* dtype = Dtype::named(nb::cast<std::string_view>(name));
  if (!take_numpy(carrier_, dtype, use)) {
    fail(ErrorClass::type,
         "the dtype is {}, but must be bool or a number in this machine's byte order, as nothing "
         "is pickled",
         nb::cast<std::string_view>(name));
  }
}

Array::Array(const Metadata& wanted, nb::handle neighbour)
    : Array(allocate(wanted, neighbour), Use::fresh) {
  if (metadata_.kind != wanted.kind) kind_to_become_ = wanted.kind;
}

nb::object Array::current_gpus() { return frameworks().attr("current_gpus")(); }

Kind Array::kind_of(nb::handle object, Kind if_no_array) {
  if (object.is_none()) return if_no_array;
  return static_cast<Kind>(
      nb::cast<int>(frameworks().attr("kind_of")(object, static_cast<int>(if_no_array))));
}

nb::object Array::result() const {
  if (!kind_to_become_) return object_;
  return frameworks().attr("convert")(object_, static_cast<int>(*kind_to_become_));
}

void Array::lay_out(const void* data, Use use, auto stride_of) {
  const std::span lengths = metadata_.shape.lengths();
  const std::size_t bytes = metadata_.bytes();
  if (bytes == 0) return;
  if (data == nullptr)
    fail(ErrorClass::type, "the {} has no memory; pass one that holds its data",
         metadata_.describe());
  for (std::size_t axis = 0; use == Use::output && axis < lengths.size(); ++axis) {
    if (lengths[axis] > 1 && stride_of(axis) == 0)
      fail(ErrorClass::type, "out is an expanded view, whose items share memory; pass a copy");
  }
  // The last axes that lie in one run.
  std::size_t axis = lengths.size();
  auto run = static_cast<std::int64_t>(metadata_.dtype->bytes);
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

// Returns false if the items are of no type that we know. Going through the buffer protocol would
// take longer than a short message does.
bool Array::take_numpy(nb::handle object, const Dtype* known, Use use) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  metadata_.dtype = known != nullptr ? known : dtype_of(array);
  if (metadata_.dtype == nullptr) return false;
  if (use == Use::output && !PyArray_ISWRITEABLE(array))
    fail(ErrorClass::type, "out is read-only; leave out= off to get a new array");
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis)
    metadata_.shape.add_axis(PyArray_DIM(array, axis));
  lay_out(PyArray_DATA(array), use, [&](std::size_t axis) { return PyArray_STRIDES(array)[axis]; });
  return true;
}

void Array::take_capsule(nb::handle capsule, Use use) {
  if (!nb::try_cast(capsule, tensor_, false))
    fail(ErrorClass::type, "the array's __dlpack__ gave a capsule that cannot be read");
  const nb::dlpack::dtype type = tensor_.dtype();
  metadata_.dtype = type.lanes == 1 ? Dtype::of_dlpack(type.code, type.bits / 8U) : nullptr;
  if (metadata_.dtype == nullptr) {
    fail(ErrorClass::type, "the dtype has DLPack's code {} and {} bits, which Troupe does not know",
         int{type.code}, int{type.bits});
  }
  const int device = tensor_.device_type();
  metadata_.is_on_device =
      device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  if (!metadata_.is_on_device && device != nb::device::cpu::value &&
      device != nb::device::cuda_host::value) {
    fail(ErrorClass::type,
         "the array is on DLPack's device type {}, but must be on the CPU or CUDA", device);
  }
  for (std::size_t axis = 0; axis < tensor_.ndim(); ++axis)
    metadata_.shape.add_axis(static_cast<std::int64_t>(tensor_.shape(axis)));
  const auto item_bytes = static_cast<std::int64_t>(metadata_.dtype->bytes);
  lay_out(tensor_.data(), use, [&](std::size_t axis) { return tensor_.stride(axis) * item_bytes; });
}

}  // namespace troupe::python
