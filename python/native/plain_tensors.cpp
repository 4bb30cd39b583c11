#include "plain_tensors.h"

#include <vector>

namespace troupe::python {
namespace {

// DLPack 1's DLManagedTensorVersioned and DLPackExchangeAPI.
constexpr std::uint32_t dlpack_major = 1;

struct ManagedTensor {
  std::uint32_t major = dlpack_major;
  std::uint32_t minor = 0;
  void* context = nullptr;
  void (*deleter)(ManagedTensor*) = nullptr;
  std::uint64_t flags = 0;
  nb::dlpack::dltensor view;
};

struct ExchangeInterface {
  std::uint32_t major;
  std::uint32_t minor;
  const void* previous;
  const void* allocate;
  const void* export_managed;
  int (*import_managed)(ManagedTensor*, void** object);
  int (*export_view)(void* object, nb::dlpack::dltensor*);
};

// Its objects are never released, as the interpreter may be gone when statics are destroyed.
struct Torch {
  bool is_known = false;
  const ExchangeInterface* exchange = nullptr;
  nb::handle tensor, parameter;
  nb::handle is_neg, untyped_storage, storage_bytes, storage_address;
};

constinit Torch torch;

// DLPack gives int8 and uint8 for other dtypes too, and cannot say that a complex tensor is lazily
// conjugated.
bool is_common(const Dtype& dtype) {
  using enum nb::dlpack::dtype_code;
  if (dtype.dlpack_code < 0) return false;
  const auto code = static_cast<nb::dlpack::dtype_code>(dtype.dlpack_code);
  return code == Bool || (dtype.bytes > 1 && code != Complex);
}

// Null if it raises.
nb::object call_method(nb::handle method, nb::handle object) {
  return nb::steal(PyObject_CallFunctionObjArgs(method.ptr(), object.ptr(), nullptr));
}

// For a tensor that PyTorch has refused to describe. _arrays.py will say why.
bool dismiss_error() {
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
  PyErr_Clear();
  return false;
}

}  // namespace

void enable_plain_tensors() {
  if (std::exchange(torch.is_known, true)) return;
  const nb::object module = nb::module_::import_("torch");
  const nb::object tensor = module.attr("Tensor");
  const nb::object capsule = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return;
  const auto* exchange = static_cast<ExchangeInterface*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (exchange->major != dlpack_major || exchange->export_view == nullptr) return;
  const auto keep = [](nb::object object) { return object.release(); };
  torch.parameter = keep(module.attr("nn").attr("Parameter"));
  torch.tensor = keep(tensor);
  torch.is_neg = keep(tensor.attr("is_neg"));
  torch.untyped_storage = keep(tensor.attr("untyped_storage"));
  torch.storage_bytes = keep(module.attr("UntypedStorage").attr("nbytes"));
  torch.storage_address = keep(module.attr("UntypedStorage").attr("data_ptr"));
  torch.exchange = exchange;
}

bool can_make_plain_tensor(const Metadata& wanted) {
  return torch.exchange != nullptr && !wanted.is_on_device && is_common(*wanted.dtype);
}

nb::object make_plain_tensor(const Metadata& wanted, Slabs::Room room) {
  struct Owner {
    ManagedTensor managed;
    std::shared_ptr<void> slab;
    std::vector<std::int64_t> shape_and_strides;
  };
  const std::span lengths = wanted.shape.lengths();
  auto* owner = new Owner{{}, std::move(room.slab), std::vector<std::int64_t>(2 * lengths.size())};
  owner->managed.context = owner;
  owner->managed.deleter = [](ManagedTensor* self) { delete static_cast<Owner*>(self->context); };
  nb::dlpack::dltensor& view = owner->managed.view;
  view.data = room.data;
  view.device = {nb::device::cpu::value, 0};
  view.ndim = static_cast<std::int32_t>(lengths.size());
  view.dtype = {static_cast<std::uint8_t>(wanted.dtype->dlpack_code),
                static_cast<std::uint8_t>(8 * wanted.dtype->bytes), 1};
  view.shape = owner->shape_and_strides.data();
  view.strides = view.shape + lengths.size();
  std::int64_t stride = 1;
  for (std::size_t axis = lengths.size(); axis-- > 0; stride *= lengths[axis]) {
    view.shape[axis] = lengths[axis];
    view.strides[axis] = stride;
  }
  void* made = nullptr;
  if (torch.exchange->import_managed(&owner->managed, &made) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(made));
}

bool PlainTensor::read(nb::handle object) {
  const nb::handle type = object.type();
  if (torch.exchange == nullptr || (!type.is(torch.tensor) && !type.is(torch.parameter)))
    return false;
  const nb::object is_neg = call_method(torch.is_neg, object);
  if (is_neg) storage = call_method(torch.untyped_storage, object);
  const nb::object room = storage ? call_method(torch.storage_bytes, storage) : nb::object();
  const nb::object address = room ? call_method(torch.storage_address, storage) : nb::object();
  if (!address || torch.exchange->export_view(object.ptr(), &view) != 0) return dismiss_error();

  if (is_neg.is(Py_True) || view.device.device_type != nb::device::cpu::value ||
      view.dtype.lanes != 1 || (view.ndim > 0 && view.strides == nullptr))
    return false;
  dtype = Dtype::of_dlpack(view.dtype.code, view.dtype.bits / 8U);
  if (dtype == nullptr || !is_common(*dtype)) return false;

  // FSDP frees a parameter by resizing its storage, which the tensor's shape does not show.
  view.data = static_cast<std::byte*>(view.data) + std::exchange(view.byte_offset, 0);
  std::int64_t last = 0;
  for (std::int32_t axis = 0; axis < view.ndim; ++axis) {
    if (view.shape[axis] == 0) return true;
    last += (view.shape[axis] - 1) * view.strides[axis];
  }
  const auto first = nb::cast<std::uintptr_t>(address);
  const std::uintptr_t end = reinterpret_cast<std::uintptr_t>(view.data) +
                             static_cast<std::size_t>(last + 1) * dtype->bytes;
  return first != 0 && end <= first + nb::cast<std::size_t>(room);
}

}  // namespace troupe::python
