// The attributes and names of communicators, datatypes and windows.
#include "mpi/attribute_keys.h"
#include "mpi/entry.h"
#include "mpi/error_codes.h"

namespace troupe::mpi {

std::optional<const void*> find_predefined(const UserCommunicator& /*owner*/, int key) {
  const Process& process = Process::get();
  static constexpr int no_host = MPI_PROC_NULL;
  static constexpr int every_rank = MPI_ANY_SOURCE;
  static constexpr int zero = 0;
  static int last_code = 0;
  static int universe = 0;
  static int program_number = 0;
  switch (key) {
    case MPI_TAG_UB:
      return &largest_tag;
    case MPI_HOST:
      return &no_host;
    case MPI_IO:
      return &every_rank;
    case MPI_WTIME_IS_GLOBAL:
      return &zero;
    case MPI_APPNUM:
      return &(program_number = process.program_number());
    case MPI_UNIVERSE_SIZE:
      return &(universe = process.jobs.universe_size());
    case MPI_LASTUSEDCODE: {
      const ThreadSafeState::Access state;
      const AddedErrors& added = state->added_errors;
      return &(last_code = MPI_ERR_LASTCODE + (added.empty() ? 0 : added.rbegin()->first));
    }
    default:
      return std::nullopt;
  }
}

std::optional<const void*> find_predefined(const UserWindow& owner, int key) {
  static constexpr std::array flavors{MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                                      MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC};
  static constexpr int model = MPI_WIN_UNIFIED;
  switch (key) {
    case MPI_WIN_BASE:
      return owner.part(owner.members().rank()).base;
    case MPI_WIN_SIZE:
      return &owner.bytes;
    case MPI_WIN_DISP_UNIT:
      return &owner.unit;
    case MPI_WIN_CREATE_FLAVOR:
      return &flavors.at(static_cast<std::size_t>(owner.flavor()));
    case MPI_WIN_MODEL:
      return &model;
    default:
      return std::nullopt;
  }
}

AttributeKey& to_key(int number, Object::Kind owner_kind) {
  auto* key = Process::get().handles.find<AttributeKey>(number_of(number));
  if (key == nullptr || key->owner_kind != owner_kind) {
    fail(ErrorClass::attribute_key,
         "the key is {:#x}, but must be one that the program made for this kind of object",
         number_of(number));
  }
  return *key;
}

namespace {

template <typename Target>
void create_key(Call& /*call*/, auto* copy, auto* erase, int* result, void* state) {
  int& number = output(result, "key");
  const auto key = make<AttributeKey>(Target::own_kind);
  number = publish<int>(*key);
  const bool shares_value =
      reinterpret_cast<void*>(copy) == reinterpret_cast<void*>(MPI_COMM_DUP_FN);
  key->copy = [=](Object& owner, const AttributeValue& value) -> std::optional<AttributeValue> {
    if (copy == nullptr) return std::nullopt;
    if (shares_value) return value;
    void* copied = nullptr;
    int is_copied = 0;
    const auto call_copy = [&](auto handle) {
      return copy(handle, number, state, value.pointer, static_cast<void*>(&copied), &is_copied);
    };
    check_callback(call_back_with(static_cast<Target&>(owner), call_copy), "attribute's copy");
    if (is_copied == 0) return std::nullopt;
    return copied == value.pointer ? value : AttributeValue{copied};
  };
  key->erase = [=](Object& owner, const AttributeValue& value) {
    if (erase == nullptr) return;
    const auto call_erase = [&](auto handle) {
      return erase(handle, number, value.pointer, state);
    };
    check_callback(call_back_with(static_cast<Target&>(owner), call_erase), "attribute's delete");
  };
}

template <typename Target>
void free_key(Call& call, int* number) {
  AttributeKey& key = to_key(output(number, "key"), Target::own_kind);
  // Libraries free a key twice, through copies of it. The second time must not drop a reference
  // that an attribute holds.
  if (!std::exchange(key.is_freed, true)) call.process.handles.release(key);
  *number = MPI_KEYVAL_INVALID;
}

template <typename Target>
void set_attribute(Call& call, auto handle, int key, void* value) {
  Target& owner = subject_of<Target>(call, handle);
  owner.attributes.set(owner, to_key(key, Target::own_kind), {value});
}

template <typename Target>
void get_attribute(Call& call, auto handle, int key, void* result, int* flag) {
  const Target& owner = subject_of<Target>(call, handle);
  std::optional<const void*> value = find_predefined(owner, key);
  if (!value) {
    if (const auto own = owner.attributes.find(to_key(key, Target::own_kind))) value = own->pointer;
  }
  output(flag, "flag") = value.has_value();
  if (value) output(static_cast<const void**>(result), "value") = *value;
}

template <typename Target>
void erase_attribute(Call& call, auto handle, int key) {
  Target& owner = subject_of<Target>(call, handle);
  owner.attributes.erase(owner, to_key(key, Target::own_kind));
}

template <typename Target>
void set_name(Call& call, auto handle, const char* name) {
  Target& owner = subject_of<Target>(call, handle);
  const std::string_view text = to_text(name, "name").substr(0, MPI_MAX_OBJECT_NAME - 1);
  owner.name = text.substr(0, text.find_last_not_of(' ') + 1);
  if constexpr (std::is_same_v<Target, UserCommunicator>) owner.record()->options.name = owner.name;
}

template <typename Target>
void get_name(Call& call, auto handle, char* name, int* length) {
  std::string_view text = "MPI_DATATYPE_NULL";
  if constexpr (std::is_same_v<Target, UserCommunicator>) {
    text = TROUPE_IS(handle, MPI_COMM_NULL) ? std::string_view("MPI_COMM_NULL")
                                            : call.communicator(handle).name;
  } else if constexpr (std::is_same_v<Target, UserWindow>) {
    text = TROUPE_IS(handle, MPI_WIN_NULL) ? std::string_view("MPI_WIN_NULL")
                                           : call.window(handle).name;
  } else if (!TROUPE_IS(handle, MPI_DATATYPE_NULL)) {
    text = to_datatype(handle).name;
  }
  output(length, "length") = write_string(text, name, MPI_MAX_OBJECT_NAME);
}

}  // namespace

TROUPE_ENTRY(MPI_Comm_create_keyval, 4, create_key<UserCommunicator>);
TROUPE_ENTRY(MPI_Comm_free_keyval, 1, free_key<UserCommunicator>);
TROUPE_ENTRY(MPI_Comm_set_attr, 3, set_attribute<UserCommunicator>);
TROUPE_ENTRY(MPI_Comm_get_attr, 4, get_attribute<UserCommunicator>);
TROUPE_ENTRY(MPI_Comm_delete_attr, 2, erase_attribute<UserCommunicator>);
TROUPE_ENTRY(MPI_Comm_set_name, 2, set_name<UserCommunicator>);
TROUPE_ENTRY(MPI_Comm_get_name, 3, get_name<UserCommunicator>);

TROUPE_ENTRY(MPI_Keyval_create, 4, create_key<UserCommunicator>);
TROUPE_ENTRY(MPI_Keyval_free, 1, free_key<UserCommunicator>);
TROUPE_ENTRY(MPI_Attr_put, 3, set_attribute<UserCommunicator>);
TROUPE_ENTRY(MPI_Attr_get, 4, get_attribute<UserCommunicator>);
TROUPE_ENTRY(MPI_Attr_delete, 2, erase_attribute<UserCommunicator>);

TROUPE_ENTRY(MPI_Type_create_keyval, 4, create_key<UserDatatype>);
TROUPE_ENTRY(MPI_Type_free_keyval, 1, free_key<UserDatatype>);
TROUPE_ENTRY(MPI_Type_set_attr, 3, set_attribute<UserDatatype>);
TROUPE_ENTRY(MPI_Type_get_attr, 4, get_attribute<UserDatatype>);
TROUPE_ENTRY(MPI_Type_delete_attr, 2, erase_attribute<UserDatatype>);
TROUPE_ENTRY(MPI_Type_set_name, 2, set_name<UserDatatype>);
TROUPE_ENTRY(MPI_Type_get_name, 3, get_name<UserDatatype>);

TROUPE_ENTRY(MPI_Win_create_keyval, 4, create_key<UserWindow>);
TROUPE_ENTRY(MPI_Win_free_keyval, 1, free_key<UserWindow>);
TROUPE_ENTRY(MPI_Win_set_attr, 3, set_attribute<UserWindow>);
TROUPE_ENTRY(MPI_Win_get_attr, 4, get_attribute<UserWindow>);
TROUPE_ENTRY(MPI_Win_delete_attr, 2, erase_attribute<UserWindow>);
TROUPE_ENTRY(MPI_Win_set_name, 2, set_name<UserWindow>);
TROUPE_ENTRY(MPI_Win_get_name, 3, get_name<UserWindow>);

}  // namespace troupe::mpi
