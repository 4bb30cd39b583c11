// MPI_T, the tools interface. Each setting is a control variable, and one category holds them all.
// There are no performance variables, events or enumerations. These functions return their errors.
#include <cstring>

#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

constexpr std::string_view category_name = "settings";
constexpr std::size_t longest_text = 1024;

int setting_count() { return static_cast<int>(all_settings().size()); }

const Setting* setting_at(int index) {
  return index >= 0 && index < setting_count() ? &all_settings()[static_cast<std::size_t>(index)]
                                               : nullptr;
}

// A handle is one more than the index.
const Setting* setting_of(MPI_T_cvar_handle handle) {
  return setting_at(static_cast<int>(number_of(handle)) - 1);
}

// Any result that the program does not want is a null pointer.
template <typename Value>
void give(Value* result, std::type_identity_t<Value> value) {
  if (result != nullptr) *result = value;
}

void give(std::string_view text, char* target, int* room) {
  if (room != nullptr) write_string_and_size(text, target, *room);
}

// Stores a result whose pointer must not be null.
int answer(int* result, int value) {
  give(result, value);
  return result == nullptr ? MPI_T_ERR_INVALID : MPI_SUCCESS;
}

int initialize_tools(Call& call, int required, int* provided) {
  ++call.process.tool_users;
  if (required == MPI_THREAD_MULTIPLE) call.process.engine.progress.lock().set_enabled(true);
  give(provided, required);
  return MPI_SUCCESS;
}

int finalize_tools(Call& call) {
  --call.process.tool_users;
  return MPI_SUCCESS;
}

int count_variables(Call& /*call*/, int* count) { return answer(count, setting_count()); }

int describe_variable(Call& /*call*/, int index, char* name, int* name_room, int* verbosity,
                      MPI_Datatype* type, MPI_T_enum* enumeration, char* help, int* help_room,
                      int* binding, int* scope) {
  const Setting* setting = setting_at(index);
  if (setting == nullptr) return MPI_T_ERR_INVALID_INDEX;
  give(setting->name, name, name_room);
  give(setting->help, help, help_room);
  give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
  give(type, std::array{MPI_INT, MPI_INT, MPI_UNSIGNED_LONG, MPI_CHAR}.at(setting->member.index()));
  give(enumeration, MPI_T_ENUM_NULL);
  give(binding, MPI_T_BIND_NO_OBJECT);
  give(scope, std::holds_alternative<std::string Settings::*>(setting->member)
                  ? MPI_T_SCOPE_READONLY
                  : MPI_T_SCOPE_ALL_EQ);
  return MPI_SUCCESS;
}

int find_variable(Call& /*call*/, const char* name, int* index) {
  const auto found = std::ranges::find(all_settings(), name == nullptr ? "" : name, &Setting::name);
  return found == all_settings().end()
             ? MPI_T_ERR_INVALID_NAME
             : answer(index, static_cast<int>(found - all_settings().begin()));
}

int open_variable(Call& /*call*/, int index, void* /*object*/, MPI_T_cvar_handle* handle,
                  int* count) {
  const Setting* setting = setting_at(index);
  if (setting == nullptr) return MPI_T_ERR_INVALID_INDEX;
  give(handle, handle_from<MPI_T_cvar_handle>(static_cast<std::uint32_t>(index) + 1));
  return answer(
      count, std::holds_alternative<std::string Settings::*>(setting->member) ? longest_text : 1);
}

int close_variable(Call& /*call*/, MPI_T_cvar_handle* handle) {
  if (handle == nullptr || setting_of(*handle) == nullptr) return MPI_T_ERR_INVALID_HANDLE;
  *handle = MPI_T_CVAR_HANDLE_NULL;
  return MPI_SUCCESS;
}

// A switch is an int to the program.
template <typename Value>
using Seen = std::conditional_t<std::is_same_v<Value, bool>, int, Value>;

int read_variable(Call& call, MPI_T_cvar_handle handle, void* result) {
  const Setting* setting = setting_of(handle);
  if (setting == nullptr) return MPI_T_ERR_INVALID_HANDLE;
  if (result == nullptr) return MPI_T_ERR_INVALID;
  const auto read = [&]<typename Value>(Value Settings::* member) {
    if constexpr (std::is_same_v<Value, std::string>) {
      write_string(call.process.settings().*member, static_cast<char*>(result), longest_text);
    } else {
      *static_cast<Seen<Value>*>(result) = call.process.settings().*member;
    }
  };
  std::visit(read, setting->member);
  return MPI_SUCCESS;
}

int write_variable(Call& call, MPI_T_cvar_handle handle, const void* given) {
  const Setting* setting = setting_of(handle);
  if (setting == nullptr) return MPI_T_ERR_INVALID_HANDLE;
  if (given == nullptr) return MPI_T_ERR_INVALID;
  const auto write = [&]<typename Value>(Value Settings::* member) -> int {
    if constexpr (std::is_same_v<Value, std::string>) {
      return MPI_T_ERR_CVAR_SET_NEVER;
    } else {
      const auto value = *static_cast<const Seen<Value>*>(given);
      Value& current = call.process.settings().*member;
      if (std::cmp_less(value, 0)) return MPI_T_ERR_INVALID;
      if (call.process.has_connected() && static_cast<Value>(value) != current)
        return MPI_T_ERR_CVAR_SET_NOT_NOW;
      current = static_cast<Value>(value);
      return MPI_SUCCESS;
    }
  };
  return std::visit(write, setting->member);
}

int count_categories(Call& /*call*/, int* count) { return answer(count, 1); }

int describe_category(Call& /*call*/, int index, char* name, int* name_room, char* help,
                      int* help_room, int* variables, int* performance_variables, int* categories) {
  if (index != 0) return MPI_T_ERR_INVALID_INDEX;
  give(category_name, name, name_room);
  give("Troupe's settings, which can be changed until MPI is initialised.", help, help_room);
  give(variables, setting_count());
  give(performance_variables, 0);
  give(categories, 0);
  return MPI_SUCCESS;
}

int find_category(Call& /*call*/, const char* name, int* index) {
  return name != nullptr && name == category_name ? answer(index, 0) : MPI_T_ERR_INVALID_NAME;
}

int list_variables(Call& /*call*/, int category, int room, int* indices) {
  if (category != 0) return MPI_T_ERR_INVALID_INDEX;
  for (int index = 0; indices != nullptr && index < std::min(room, setting_count()); ++index)
    indices[index] = index;
  return MPI_SUCCESS;
}

int list_none(Call& /*call*/, int category, int /*room*/, int* /*indices*/) {
  return category == 0 ? MPI_SUCCESS : MPI_T_ERR_INVALID_INDEX;
}
int count_none(Call& /*call*/, int* count) { return answer(count, 0); }
int count_events(Call& /*call*/, int category, int* count) {
  return category == 0 ? answer(count, 0) : MPI_T_ERR_INVALID_INDEX;
}

// With no variables to hold, all sessions are alike.
int open_session(Call& /*call*/, MPI_T_pvar_session* session) {
  give(session, handle_from<MPI_T_pvar_session>(1));
  return session == nullptr ? MPI_T_ERR_INVALID : MPI_SUCCESS;
}

int close_session(Call& /*call*/, MPI_T_pvar_session* session) {
  if (session == nullptr || number_of(*session) != 1) return MPI_T_ERR_INVALID_SESSION;
  *session = MPI_T_PVAR_SESSION_NULL;
  return MPI_SUCCESS;
}

int act_on_all(Call& /*call*/, MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  if (number_of(session) != 1) return MPI_T_ERR_INVALID_SESSION;
  return handle == MPI_T_PVAR_ALL_HANDLES ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

// For an index, a name or a handle of something that there are none of.
template <int code>
int refuse(Call& /*call*/, auto... /*arguments*/) {
  return code;
}

}  // namespace

#define TROUPE_TOOL(name, parameter_count, body)                                         \
  TROUPE_ENTRY(name, parameter_count, [](Call& own, auto... rest) -> int {               \
    return own.process.tool_users == 0 ? MPI_T_ERR_NOT_INITIALIZED : body(own, rest...); \
  })

TROUPE_TOOL(MPI_T_category_get_cvars, 3, list_variables);
TROUPE_TOOL(MPI_T_category_get_index, 2, find_category);
TROUPE_TOOL(MPI_T_category_get_info, 8, describe_category);
TROUPE_TOOL(MPI_T_category_get_num, 1, count_categories);
TROUPE_TOOL(MPI_T_category_get_num_events, 2, count_events);
TROUPE_TOOL(MPI_T_cvar_get_index, 2, find_variable);
TROUPE_TOOL(MPI_T_cvar_get_info, 10, describe_variable);
TROUPE_TOOL(MPI_T_cvar_get_num, 1, count_variables);
TROUPE_TOOL(MPI_T_cvar_handle_alloc, 4, open_variable);
TROUPE_TOOL(MPI_T_cvar_handle_free, 1, close_variable);
TROUPE_TOOL(MPI_T_cvar_read, 2, read_variable);
TROUPE_TOOL(MPI_T_cvar_write, 2, write_variable);
TROUPE_TOOL(MPI_T_finalize, 0, finalize_tools);
TROUPE_ENTRY(MPI_T_init_thread, 2, initialize_tools);
TROUPE_TOOL(MPI_T_pvar_session_create, 1, open_session);
TROUPE_TOOL(MPI_T_pvar_session_free, 1, close_session);

TROUPE_TOOL(MPI_T_category_changed, 1, count_none);
TROUPE_TOOL(MPI_T_category_get_categories, 3, list_none);
TROUPE_TOOL(MPI_T_category_get_events, 3, list_none);
TROUPE_TOOL(MPI_T_category_get_pvars, 3, list_none);
TROUPE_TOOL(MPI_T_enum_get_info, 4, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_enum_get_item, 5, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_callback_get_info, 3, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_callback_set_info, 3, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_copy, 2, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_get_index, 2, refuse<MPI_T_ERR_INVALID_NAME>);
TROUPE_TOOL(MPI_T_event_get_info, 12, refuse<MPI_T_ERR_INVALID_INDEX>);
TROUPE_TOOL(MPI_T_event_get_num, 1, count_none);
TROUPE_TOOL(MPI_T_event_get_source, 2, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_get_timestamp, 2, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_handle_alloc, 4, refuse<MPI_T_ERR_INVALID_INDEX>);
TROUPE_TOOL(MPI_T_event_handle_free, 3, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_handle_get_info, 2, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_handle_set_info, 2, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_read, 3, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_register_callback, 5, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_event_set_dropped_handler, 2, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_pvar_get_index, 3, refuse<MPI_T_ERR_INVALID_NAME>);
TROUPE_TOOL(MPI_T_pvar_get_info, 13, refuse<MPI_T_ERR_INVALID_INDEX>);
TROUPE_TOOL(MPI_T_pvar_get_num, 1, count_none);
TROUPE_TOOL(MPI_T_pvar_handle_alloc, 5, refuse<MPI_T_ERR_INVALID_INDEX>);
TROUPE_TOOL(MPI_T_pvar_handle_free, 2, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_pvar_read, 3, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_pvar_readreset, 3, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_pvar_reset, 2, act_on_all);
TROUPE_TOOL(MPI_T_pvar_start, 2, act_on_all);
TROUPE_TOOL(MPI_T_pvar_stop, 2, act_on_all);
TROUPE_TOOL(MPI_T_pvar_write, 3, refuse<MPI_T_ERR_INVALID_HANDLE>);
TROUPE_TOOL(MPI_T_source_get_info, 9, refuse<MPI_T_ERR_INVALID_INDEX>);
TROUPE_TOOL(MPI_T_source_get_num, 1, count_none);
TROUPE_TOOL(MPI_T_source_get_timestamp, 2, refuse<MPI_T_ERR_INVALID_INDEX>);

}  // namespace troupe::mpi
