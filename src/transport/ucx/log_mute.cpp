#include "transport/ucx/log_mute.h"

#include <ucs/debug/log_def.h>

#include <optional>

namespace troupe::ucx {
namespace {

thread_local std::optional<std::string_view> muted_function;  // An empty name stands for all.

ucs_log_func_rc_t filter_log(const char* /*file*/, unsigned /*line*/, const char* function,
                             ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                             const char* /*format*/, va_list /*values*/) {
  const bool is_muted = muted_function && (muted_function->empty() || *muted_function == function);
  return is_muted && level != UCS_LOG_LEVEL_FATAL ? UCS_LOG_FUNC_RC_STOP : UCS_LOG_FUNC_RC_CONTINUE;
}

}  // namespace

LogMute::LogMute(const Library& library, std::string_view function) {
  [[maybe_unused]] static const bool once =
      (library.find<decltype(ucs_log_push_handler)>("ucs_log_push_handler")(filter_log), true);
  muted_function = function;
}

LogMute::~LogMute() { muted_function.reset(); }

}  // namespace troupe::ucx
