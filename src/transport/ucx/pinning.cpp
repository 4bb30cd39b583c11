#include "transport/ucx/pinning.h"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "transport/ucx/log_mute.h"

namespace troupe::ucx {
namespace {

// UCX's own receive buffers take over 64 MiB before the first message, and more as traffic grows.
constexpr rlim_t least_locked_bytes = 128 << 20;
// Copying fewer bytes is quicker than finding them in the registration cache.
constexpr std::size_t fewest_bytes_to_pin = 8 << 10;

bool is_exempt_from_lock_limit() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> held{};
  return syscall(SYS_capget, &header, held.data()) == 0 &&
         (held[0].effective & (1U << CAP_IPC_LOCK)) != 0;
}

std::optional<rlim_t> lock_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY || is_exempt_from_lock_limit()) return std::nullopt;
  return limit.rlim_cur;
}

std::span<std::byte> span_at(void* state) { return *static_cast<std::span<std::byte>*>(state); }

constexpr ucp_generic_dt_ops_t span_operations{
    .start_pack = [](void*, const void* span, std::size_t) { return const_cast<void*>(span); },
    .start_unpack = [](void*, void* span, std::size_t) { return span; },
    .packed_size = [](void* span) { return span_at(span).size(); },
    .pack =
        [](void* span, std::size_t offset, void* piece, std::size_t room) {
          const std::size_t count = std::min(room, span_at(span).size() - offset);
          std::memcpy(piece, span_at(span).data() + offset, count);
          return count;
        },
    .unpack =
        [](void* span, std::size_t offset, const void* piece, std::size_t count) {
          std::memcpy(span_at(span).data() + offset, piece, count);
          return UCS_OK;
        },
    .finish = [](void*) {}};

}  // namespace

std::optional<std::string> make_room_for_locked_memory() {
  rlimit raised{};
  getrlimit(RLIMIT_MEMLOCK, &raised);
  raised.rlim_cur = raised.rlim_max;
  setrlimit(RLIMIT_MEMLOCK, &raised);
  const std::optional<rlim_t> limit = lock_limit();
  if (!limit || *limit >= least_locked_bytes) return std::nullopt;
  return fmt::format("the memlock limit is only {} KiB; raise it until `ulimit -l` says unlimited",
                     *limit >> 10);
}

std::optional<std::size_t> pinning_budget() {
  const std::optional<rlim_t> limit = lock_limit();
  if (!limit) return std::nullopt;
  return (std::max(*limit, least_locked_bytes) - least_locked_bytes) / 4;
}

Pinner::Pinner(const Library& library, ucp_context_h context)
    : library_(library), context_(context), bytes_left_(pinning_budget().value_or(SIZE_MAX)) {
  library.check(library.ucp_dt_create_generic(&span_operations, nullptr, &copied_span_),
                "make a datatype");
}

Pinner::~Pinner() { library_.ucp_dt_destroy(copied_span_); }

Pinner::Pin Pinner::pin(std::span<const std::byte> bytes) {
  if (bytes.size() < fewest_bytes_to_pin || bytes.size() > bytes_left_) return nullptr;
  ucp_mem_map_params_t parameters{};
  parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                          UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
  parameters.address = const_cast<std::byte*>(bytes.data());
  parameters.length = bytes.size();
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  ucp_mem_h memory = nullptr;
  const LogMute mute(library_);  // UCX would print a refusal to pin as an error.
  if (library_.ucp_mem_map(context_, &parameters, &memory) != UCS_OK) return nullptr;
  bytes_left_ -= bytes.size();
  return {memory, Unpin{this, bytes.size()}};
}

void Pinner::Unpin::operator()(ucp_mem_h memory) const {
  pinner->library_.ucp_mem_unmap(pinner->context_, memory);
  pinner->bytes_left_ += bytes;
}

}  // namespace troupe::ucx
