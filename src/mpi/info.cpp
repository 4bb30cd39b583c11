// Info objects.
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

std::string_view to_info_key(const char* key) {
  const std::string_view text = key == nullptr ? "" : key;
  if (text.empty() || text.size() > MPI_MAX_INFO_KEY) {
    fail(ErrorClass::info_key, "the key has {} characters, but must have from 1 to {}", text.size(),
         MPI_MAX_INFO_KEY);
  }
  return text;
}

// Sets the flag to whether the key is there.
const std::string* look_up(MPI_Info info, const char* key, int* flag) {
  const std::string* value = to_info(info).find(to_info_key(key));
  output(flag, "flag") = value != nullptr;
  return value;
}

void create(Call& /*call*/, MPI_Info* handle) { output(handle, "info object") = publish(Hints()); }

void duplicate_info(Call& /*call*/, MPI_Info info, MPI_Info* handle) {
  const Hints& hints = to_info(info);
  output(handle, "info object") = publish(hints);
}

void create_environment(Call& call, int /*argc*/, char** /*argv*/, MPI_Info* handle) {
  Hints hints = call.process.environment_info();
  hints.erase("maxprocs");  // It is not known before MPI_Init, and the answer must not change.
  output(handle, "info object") = publish(std::move(hints));
}

void free_info(Call& /*call*/, MPI_Info* handle) {
  Info& info = to_info(output(handle, "info object"));
  if (TROUPE_IS(*handle, MPI_INFO_ENV)) fail(ErrorClass::info, "MPI_INFO_ENV cannot be freed");
  ThreadSafeState::Access()->handles.release(info);
  *handle = MPI_INFO_NULL;
}

void set(Call& /*call*/, MPI_Info info, const char* key, const char* value) {
  if (value == nullptr || std::strlen(value) > MPI_MAX_INFO_VAL) {
    fail(ErrorClass::info_value, "the value of \"{}\" must be a string of at most {} characters",
         to_info_key(key), MPI_MAX_INFO_VAL);
  }
  to_info(info).set(to_info_key(key), value);
}

void erase(Call& /*call*/, MPI_Info info, const char* key) {
  if (!to_info(info).erase(to_info_key(key)))
    fail(ErrorClass::info_no_key, "there is no key \"{}\"", key);
}

void get_info_value(Call& /*call*/, MPI_Info info, const char* key, int longest, char* text,
                    int* flag) {
  if (longest < 0) fail(ErrorClass::argument, "the length is {}, but must be 0 or more", longest);
  if (const std::string* value = look_up(info, key, flag))
    write_string(*value, text, static_cast<std::size_t>(longest) + 1);
}

void get_string(Call& /*call*/, MPI_Info info, const char* key, int* room, char* text, int* flag) {
  if (const std::string* value = look_up(info, key, flag))
    write_string_and_size(*value, text, output(room, "length"));
}

void get_length(Call& /*call*/, MPI_Info info, const char* key, int* length, int* flag) {
  if (const std::string* value = look_up(info, key, flag))
    output(length, "length") = static_cast<int>(value->size());
}

void count_keys(Call& /*call*/, MPI_Info info, int* count) {
  output(count, "count") = static_cast<int>(to_info(info).entries.size());
}

void get_key(Call& /*call*/, MPI_Info info, int number, char* key) {
  const auto& entries = to_info(info).entries;
  to_index(number, entries.size(), ErrorClass::argument, "key's number");
  write_string(entries[static_cast<std::size_t>(number)].first, key, MPI_MAX_INFO_KEY + 1);
}

}  // namespace

TROUPE_THREAD_SAFE_ENTRY(MPI_Info_create, 1, create);
TROUPE_THREAD_SAFE_ENTRY(MPI_Info_create_env, 3, create_environment);
TROUPE_THREAD_SAFE_ENTRY(MPI_Info_dup, 2, duplicate_info);
TROUPE_THREAD_SAFE_ENTRY(MPI_Info_free, 1, free_info);
TROUPE_THREAD_SAFE_ENTRY(MPI_Info_set, 3, set);
TROUPE_THREAD_SAFE_ENTRY(MPI_Info_delete, 2, erase);
TROUPE_THREAD_SAFE_ENTRY(MPI_Info_get, 5, get_info_value);
TROUPE_THREAD_SAFE_ENTRY(MPI_Info_get_string, 5, get_string);
TROUPE_THREAD_SAFE_ENTRY(MPI_Info_get_valuelen, 4, get_length);
TROUPE_THREAD_SAFE_ENTRY(MPI_Info_get_nkeys, 2, count_keys);
TROUPE_THREAD_SAFE_ENTRY(MPI_Info_get_nthkey, 3, get_key);

}  // namespace troupe::mpi
