#include "base/error.h"

#include <array>
#include <cerrno>
#include <system_error>

#include "base/limits.h"

namespace troupe {
namespace {

struct Wording {
  std::string_view name;
  std::string_view description;
};

constexpr std::array wordings{
#define TROUPE_WORDING(name, mpi_name, description) Wording{#mpi_name, description},
    TROUPE_ERROR_CLASSES(TROUPE_WORDING)
#undef TROUPE_WORDING
};

}  // namespace

std::string_view name_of(ErrorClass error_class) {
  return wordings.at(static_cast<std::size_t>(error_class)).name;
}

std::string_view description_of(ErrorClass error_class) {
  return wordings.at(static_cast<std::size_t>(error_class)).description;
}

void fail_system_call(std::string_view action) {
  const int number = errno;
  const std::string limit = limit_behind(number);
  fail(number == ENOMEM ? ErrorClass::no_memory : ErrorClass::other, "cannot {}: {}{}", action,
       std::generic_category().message(number), limit);
}

Error as_error(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorClass::no_memory, "there is not enough memory" + memory_limits()};
  } catch (const std::system_error& error) {  // Such as from starting a thread.
    const std::string limit = limit_behind(error.code().value());
    return {limit.empty() ? ErrorClass::internal : ErrorClass::other, error.what() + limit};
  } catch (const std::exception& other) {
    return {ErrorClass::internal, other.what()};
  } catch (...) {
    return {ErrorClass::unknown, "a callback threw an exception"};
  }
}

}  // namespace troupe
