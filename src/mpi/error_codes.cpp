#include "mpi/error_codes.h"

#include <mpi-ext.h>

#include <algorithm>
#include <array>
#include <optional>

#include "runtime/thread_safe_state.h"

namespace troupe::mpi {
namespace {

constexpr int class_bits = 7;
constexpr int class_mask = (1 << class_bits) - 1;
static_assert((ErrorLog::capacity << class_bits | class_mask) <= MPI_ERR_LASTCODE);

#define TROUPE_CLASS_VALUE(name, mpi_name, description) int{mpi_name},
constexpr std::array class_values{TROUPE_ERROR_CLASSES(TROUPE_CLASS_VALUE)};

// None if it is not a code that an MPI call could have returned.
std::optional<ErrorClass> find_class(int code) {
  const auto* found = std::ranges::find(class_values, code & class_mask);
  const bool is_false_success = code != MPI_SUCCESS && (code & class_mask) == MPI_SUCCESS;
  if (code < 0 || code >> class_bits > ErrorLog::capacity || found == class_values.end() ||
      is_false_success)
    return std::nullopt;
  return static_cast<ErrorClass>(found - class_values.begin());
}

ErrorClass decode(int code) {
  if (const std::optional<ErrorClass> error_class = find_class(code)) return *error_class;
  fail(ErrorClass::argument, "the error code is {}, but must be one that an MPI call returned",
       code);
}

// Programs that recover from a failed rank compare return codes with these classes directly, as
// other libraries allow, so such a code carries no number of a text.
bool is_for_recovery(ErrorClass error_class) {
  using enum ErrorClass;
  return error_class == peer_lost || error_class == loss_pending || error_class == revoked;
}

std::optional<AddedError> find_added(int code) {
  const ThreadSafeState::Access state;
  const AddedErrors& added = state->added_errors;
  const auto found = code > MPI_ERR_LASTCODE ? added.find(code - MPI_ERR_LASTCODE) : added.end();
  return found == added.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

void check_callback(int code, const char* callback) {
  if (code == MPI_SUCCESS) return;
  fail(find_class(code).value_or(ErrorClass::other), "the {} callback returned error code {}",
       callback, code);
}

int new_error_code(ErrorClass error_class, std::string message) {
  const int value = class_values.at(static_cast<std::size_t>(error_class));
  // The standard has programs compare with this one directly.
  if (error_class == ErrorClass::in_status) return value;
  const ErrorClass in_this_abi = find_class(value).value_or(error_class);
  const int number = ThreadSafeState::Access()->errors.record(in_this_abi, std::move(message));
  return is_for_recovery(error_class) ? value : value | number << class_bits;
}

int value_of(ErrorCode code) {
  if (!code.error_class) return MPI_ERR_LASTCODE + code.number;
  return class_values.at(static_cast<std::size_t>(*code.error_class)) | code.number << class_bits;
}

ErrorCode to_error_code(int code) {
  if (code == MPI_ERR_LASTCODE || find_added(code)) return {std::nullopt, code - MPI_ERR_LASTCODE};
  return {decode(code), code >> class_bits};
}

int class_of_code(int code) {
  if (const auto added = find_added(code)) return value_of(added->error_class);
  if (code == MPI_ERR_LASTCODE) return code;
  return class_values.at(static_cast<std::size_t>(decode(code)));
}

std::string text_of_code(int code) {
  if (const auto added = find_added(code)) return added->text;
  if (code == MPI_ERR_LASTCODE) return "the last predefined error code (MPI_ERR_LASTCODE)";
  const ErrorClass error_class = decode(code);
  const ThreadSafeState::Access state;
  const ErrorLog& log = state->errors;
  const std::string* text = is_for_recovery(error_class)
                                ? log.find_latest(error_class)
                                : log.find(code >> class_bits, error_class);
  return text ? *text : fmt::format("{} ({})", description_of(error_class), name_of(error_class));
}

}  // namespace troupe::mpi
