// Attributes, as Fortran sees them.
#include "mpi/attribute_keys.h"
#include "mpi/entry.h"
#include "mpi/error_codes.h"
#include "mpi/fortran.h"

namespace troupe::mpi {
namespace {

// On a little-endian machine, a pointer to a wide integer serves for a narrow one too.
using Copy = void(const int* owner, const int* key, const MPI_Aint* state, const MPI_Aint* value,
                  MPI_Aint* copy, int* flag, int* code);
using Erase = void(const int* owner, const int* key, const MPI_Aint* value, const MPI_Aint* state,
                   int* code);

template <typename Target>
void call_back(Object& owner, const char* noun, const auto& function) {
  const auto with_handle = [&](int handle) {
    int code = MPI_SUCCESS;
    function(&handle, &code);
    return code;
  };
  check_callback(call_back_with<Language::fortran>(static_cast<Target&>(owner), with_handle), noun);
}

template <typename Target>
int create_fortran_key(Copy* copy, Erase* erase, MPI_Aint state, bool is_narrow) {
  const auto key = make<AttributeKey>(Target::own_kind);
  const int number = publish<int>(*key);
  key->copy = [=](Object& owner, const AttributeValue& value) -> std::optional<AttributeValue> {
    const MPI_Aint given = value.number();
    MPI_Aint copied = 0;
    int is_copied = 0;
    call_back<Target>(owner, "attribute's copy", [&](const int* handle, int* code) {
      copy(handle, &number, &state, &given, &copied, &is_copied, code);
    });
    if (is_copied == 0) return std::nullopt;
    if (is_narrow) copied = static_cast<int>(copied);
    return copied == given ? value : AttributeValue::of_number(copied);
  };
  key->erase = [=](Object& owner, const AttributeValue& value) {
    const MPI_Aint given = value.number();
    call_back<Target>(owner, "attribute's delete", [&](const int* handle, int* code) {
      erase(handle, &number, &given, &state, code);
    });
  };
  return number;
}

template <typename Target>
std::optional<MPI_Aint> find(const Target& owner, int key) {
  // A predefined key may come as C's number or as Fortran's.
  auto predefined = find_predefined(owner, key);
  if (!predefined) {
    predefined = find_predefined(owner, key - Abi::fortran_key_offset);
    if (predefined) key -= Abi::fortran_key_offset;
  }
  if (!predefined) {
    const std::optional<AttributeValue> value =
        owner.attributes.find(to_key(key, Target::own_kind));
    return value ? std::optional(value->number()) : std::nullopt;
  }
  if (key == MPI_WIN_BASE) return reinterpret_cast<MPI_Aint>(*predefined);
  if (key == MPI_WIN_SIZE) return *static_cast<const MPI_Aint*>(*predefined);
  return *static_cast<const int*>(*predefined);
}

}  // namespace

#define TROUPE_DEFINE_ATTRIBUTES(Kind, Handle, Target)                                             \
  extern "C" int troupe_fortran_##Kind##_create_key(FortranFunction* copy, FortranFunction* erase, \
                                                    int* key, MPI_Aint state, bool is_narrow) {    \
    return enter("MPI_" #Kind "_create_keyval", [&](Call& /*call*/) {                              \
      *key = create_fortran_key<Target>(reinterpret_cast<Copy*>(copy),                             \
                                        reinterpret_cast<Erase*>(erase), state, is_narrow);        \
    });                                                                                            \
  }                                                                                                \
  extern "C" int troupe_fortran_##Kind##_set(Handle handle, int key, MPI_Aint value) {             \
    return enter("MPI_" #Kind "_set_attr", [&](Call& call) {                                       \
      Target& owner = subject_of<Target>(call, handle);                                            \
      owner.attributes.set(owner, to_key(key, Target::own_kind),                                   \
                           AttributeValue::of_number(value));                                      \
    });                                                                                            \
  }                                                                                                \
  extern "C" int troupe_fortran_##Kind##_get(Handle handle, int key, MPI_Aint* value, int* flag) { \
    return enter("MPI_" #Kind "_get_attr", [&](Call& call) {                                       \
      const std::optional<MPI_Aint> found = find(subject_of<Target>(call, handle), key);           \
      *flag = found.has_value();                                                                   \
      if (found) *value = *found;                                                                  \
    });                                                                                            \
  }                                                                                                \
  static_assert(true)

TROUPE_DEFINE_ATTRIBUTES(Comm, MPI_Comm, UserCommunicator);
TROUPE_DEFINE_ATTRIBUTES(Type, MPI_Datatype, UserDatatype);
TROUPE_DEFINE_ATTRIBUTES(Win, MPI_Win, UserWindow);

}  // namespace troupe::mpi
