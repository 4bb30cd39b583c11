#pragma once

#include <ucp/api/ucp.h>
#include <ucs/config/global_opts.h>

#include <string>

#include "transport/ucx/workarounds.h"

namespace troupe::ucx {

// Only calls that every supported version has.
// clang-format off
#define TROUPE_UCX_FUNCTIONS(X) \
  X(ucp_am_data_release) \
  X(ucp_am_recv_data_nbx) \
  X(ucp_am_send_nbx) \
  X(ucp_cleanup) \
  X(ucp_config_modify) \
  X(ucp_config_read) \
  X(ucp_config_release) \
  X(ucp_context_print_info) \
  X(ucp_dt_create_generic) \
  X(ucp_dt_destroy) \
  X(ucp_ep_close_nbx) \
  X(ucp_ep_create) \
  X(ucp_ep_print_info) \
  X(ucp_get_version) \
  X(ucp_get_version_string) \
  X(ucp_init_version) \
  X(ucp_mem_map) \
  X(ucp_mem_unmap) \
  X(ucp_request_check_status) \
  X(ucp_request_free) \
  X(ucp_worker_arm) \
  X(ucp_worker_create) \
  X(ucp_worker_destroy) \
  X(ucp_worker_flush_nbx) \
  X(ucp_worker_get_address) \
  X(ucp_worker_get_efd) \
  X(ucp_worker_progress) \
  X(ucp_worker_release_address) \
  X(ucp_worker_set_am_recv_handler) \
  X(ucs_global_opts_set_value) \
  X(ucs_status_string)
// clang-format on

// UCX's functions. It is loaded only for a job that spans nodes, because merely loading it takes
// time and patches the C library.
struct Library {
#define TROUPE_POINTER(name) decltype(&::name) name;
  TROUPE_UCX_FUNCTIONS(TROUPE_POINTER)
#undef TROUPE_POINTER
  void* handle;
  bool is_bundled;
  Version version;

  // Throws if UCX is not installed. It stays loaded.
  static const Library& load();

  // Any other function of UCX's libraries. Throws if there is none.
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }
  void* address_of(const char* name) const;
  bool has(const char* name) const;
  // What the dynamic loader calls a function. A bundled UCX has private names.
  std::string symbol_for(const char* name) const;

  void check(ucs_status_t status, const char* action) const;
};

}  // namespace troupe::ucx
