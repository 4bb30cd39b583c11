#include "array.h"

#include <nanobind/stl/string_view.h>
#include <numpy/arrayobject.h>

#include "base/error.h"
#include "plain_tensors.h"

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

// NumPy's own numbers, by their type's number.
const auto& numpy_dtypes() {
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
  return by_number;
}

// Null unless it is one of those, in this machine's byte order.
const Dtype* dtype_of(const PyArrayObject* array) {
  const auto& by_number = numpy_dtypes();
  const auto number = static_cast<std::size_t>(PyArray_TYPE(array));
  return number < by_number.size() && PyArray_ISNOTSWAPPED(array) ? by_number[number] : nullptr;
}

// It is NPY_NTYPES_LEGACY if there is none.
int numpy_number_of(const Dtype* dtype) {
  return static_cast<int>(std::ranges::find(numpy_dtypes(), dtype) - numpy_dtypes().begin());
}

nb::object make_numpy_array(const Metadata& wanted, void* data, nb::object owner) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  const std::span lengths = wanted.shape.lengths();
  nb::object made = nb::steal(PyArray_SimpleNewFromData(
      static_cast<int>(lengths.size()), lengths.data(), numpy_number_of(wanted.dtype), data));
  auto* array = reinterpret_cast<PyArrayObject*>(made.ptr());
  if (!made || PyArray_SetBaseObject(array, owner.release().ptr()) < 0) throw nb::python_error();
  return made;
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
  const auto memory = metadata.is_on_device ? nullptr : allocate_shared_memory(bytes);
  if (!memory) return nb::none();
  return nb::cast(nb::ndarray<nb::numpy, std::uint8_t>(memory.get(), {bytes}, owner_of(memory)));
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
  if (take_plain_tensor(object, use)) return;
  const nb::object exposed = expose(object, use == Use::output);
  metadata_.kind = static_cast<Kind>(nb::cast<int>(exposed[0]));
  if (metadata_.kind == Kind::torch) enable_plain_tensors();
  carrier_ = exposed[1];
  const nb::object name = exposed[2];
  if (name.is_none()) {
    take_capsule(carrier_, nullptr, use);
    return;
  }
  const Dtype* dtype = Dtype::named(nb::cast<std::string_view>(name));
  if (dtype != nullptr && !is_numpy_array(carrier_)) {
    take_capsule(carrier_, dtype, use);
  } else if (!is_numpy_array(carrier_) || !take_numpy(carrier_, dtype, use)) {
    fail(ErrorClass::type,
         "the dtype is {}, but must be bool or a number in this machine's byte order, as nothing "
         "is pickled",
         nb::cast<std::string_view>(name));
  }
}

Array::Array(const Metadata& wanted, nb::handle neighbour)
    : Array(allocate(wanted, neighbour), Use::fresh) {
  if (metadata_.kind == wanted.kind) return;
  kind_to_become_ = wanted.kind;
  neighbour_ = nb::borrow(neighbour);
}

Array::Array(nb::object made, const Metadata& metadata, const void* data)
    : buffer(data, metadata.bytes()),
      object_(std::move(made)),
      metadata_(metadata),
      first_(buffer.data()),
      end_(first_ + buffer.size()) {
  metadata_.is_on_device = false;
}

bool Array::suits_slab(const Metadata& wanted) {
  if (wanted.bytes() == 0) return false;
  if (wanted.kind == Kind::torch) return can_make_plain_tensor(wanted);
  return wanted.kind == Kind::numpy && numpy_number_of(wanted.dtype) != NPY_NTYPES_LEGACY;
}

Array Array::fresh_leaf(const Metadata& wanted, nb::handle neighbour, Slabs& slabs) {
  if (!suits_slab(wanted)) return {wanted, neighbour};
  Slabs::Room room = slabs.take(wanted.bytes());
  void* data = room.data;
  return {wanted.kind == Kind::torch ? make_plain_tensor(wanted, std::move(room))
                                     : make_numpy_array(wanted, data, slabs.owner(room)),
          wanted, data};
}

nb::object Array::current_gpus() { return frameworks().attr("current_gpus")(); }

void Array::follow(nb::handle neighbour, Metadata& wanted) {
  if (neighbour.is_none()) return;
  const int kind = is_numpy_array(neighbour)
                       ? static_cast<int>(Kind::numpy)
                       : nb::cast<int>(frameworks().attr("kind_of")(neighbour, -1));
  if (kind < 0) return;
  wanted.kind = static_cast<Kind>(kind);
  if (wanted.kind == Kind::torch) wanted.is_on_device = !nb::cast<bool>(neighbour.attr("is_cpu"));
}

nb::object Array::result() const {
  if (!kind_to_become_) return object_;
  return frameworks().attr("convert")(object_, static_cast<int>(*kind_to_become_), neighbour_);
}

Array Array::snapshot() const {
  return {frameworks().attr("snapshot")(object_, static_cast<int>(metadata_.kind)), Use::input};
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

bool Array::take_plain_tensor(nb::handle object, Use use) {
  PlainTensor tensor;
  if (!tensor.read(object)) return false;
  metadata_.kind = Kind::torch;
  metadata_.dtype = tensor.dtype;
  carrier_ = std::move(tensor.storage);
  for (std::int32_t axis = 0; axis < tensor.view.ndim; ++axis)
    metadata_.shape.add_axis(tensor.view.shape[axis]);
  const auto item_bytes = static_cast<std::int64_t>(tensor.dtype->bytes);
  lay_out(tensor.view.data, use,
          [&](std::size_t axis) { return tensor.view.strides[axis] * item_bytes; });
  return true;
}

void Array::take_capsule(nb::handle capsule, const Dtype* known, Use use) {
  if (!nb::try_cast(capsule, tensor_, false))
    fail(ErrorClass::type, "the array's __dlpack__ gave a capsule that cannot be read");
  const nb::dlpack::dtype type = tensor_.dtype();
  metadata_.dtype = known != nullptr  ? known
                    : type.lanes == 1 ? Dtype::of_dlpack(type.code, type.bits / 8U)
                                      : nullptr;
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
