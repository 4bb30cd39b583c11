#include "pmix/server.h"

#include <pmix_server.h>
#include <unistd.h>

#include <cstdlib>

#include "pmix/values.h"

namespace troupe::pmix {

Server::Server(int rank_count, const Topology& topology)
    : job_(fmt::format("troupe-{:016x}", random_number())) {
  start(topology);
  watch_connections();
  register_job(rank_count, topology);
}

void Server::start(const Topology& topology) {
  using enum Event::Kind;
  // Fences among local ranks need no help from us.
  static pmix_server_module_t module{};
  module.client_connected = [](const pmix_proc_t* client, void* server, pmix_op_cbfunc_t, void*) {
    return record(server, {.kind = connected, .rank = static_cast<int>(client->rank)});
  };
  module.client_finalized = [](const pmix_proc_t* client, void* server, pmix_op_cbfunc_t, void*) {
    return record(server, {.kind = finalized, .rank = static_cast<int>(client->rank)});
  };
  module.abort = [](const pmix_proc_t* client, void* server, int code, const char* reason,
                    pmix_proc_t*, std::size_t, pmix_op_cbfunc_t on_done, void* argument) {
    record(server, {aborted, static_cast<int>(client->rank), code, reason ? reason : ""});
    on_done(PMIX_SUCCESS, argument);
    return PMIX_SUCCESS;
  };

  // The default store leaves files behind if we are killed; munge warns where it is not running.
  const EnvironmentDefault store("PMIX_MCA_gds", "hash");
  const EnvironmentDefault security("PMIX_MCA_psec", "native");
  const EnvironmentDefault prompt_events("PMIX_MCA_pmix_event_caching_window", "0");
  // Given a topology, PMIx does not discover its own, which is most of its start-up time.
  pmix_topology_t given{.source = const_cast<char*>("hwloc"), .topology = topology.get()};
  InfoList options;
  options.add(PMIX_TOPOLOGY2, &given, PMIX_TOPO);
  options.add(PMIX_HOSTNAME, host_name().c_str(), PMIX_STRING);
  check(PMIx_server_init(&module, options.data(), options.size()), "PMIx_server_init");
}

void Server::watch_connections() {
  static Server* const only = this;
  const auto on_lost = [](std::size_t, pmix_status_t, const pmix_proc_t* client, pmix_info_t*,
                          std::size_t, pmix_info_t*, std::size_t,
                          pmix_event_notification_cbfunc_fn_t on_done, void* argument) {
    if (client != nullptr && client->nspace == only->job_) {
      record(only, {.kind = Event::Kind::disconnected, .rank = static_cast<int>(client->rank)});
    }
    if (on_done != nullptr)
      on_done(PMIX_EVENT_ACTION_COMPLETE, nullptr, 0, nullptr, nullptr, argument);
  };
  pmix_status_t lost = PMIX_ERR_LOST_CONNECTION;
  const pmix_status_t handler =
      PMIx_Register_event_handler(&lost, 1, nullptr, 0, on_lost, nullptr, nullptr);
  check(std::min(handler, PMIX_SUCCESS), "PMIx_Register_event_handler");
}

void Server::register_job(int rank_count, const Topology& topology) {
  std::string ranks = "0";
  for (int rank = 1; rank < rank_count; ++rank) ranks += fmt::format(",{}", rank);
  const auto size = static_cast<std::uint32_t>(rank_count);

  InfoList facts;
  for (const char* key : {PMIX_JOB_SIZE, PMIX_UNIV_SIZE, PMIX_MAX_PROCS}) {
    facts.add(key, &size, PMIX_UINT32);
  }
  // From these two maps PMIx derives each rank's node and local peers.
  facts.add(PMIX_NODE_MAP, host_name().c_str(), PMIX_STRING);
  facts.add(PMIX_PROC_MAP, ranks.c_str(), PMIX_STRING);
  facts.add(topology_key, topology.to_xml().c_str(), PMIX_STRING);
  check(PMIx_server_register_nspace(process_named(job_, 0).nspace, rank_count, facts.data(),
                                    facts.size(), nullptr, nullptr),
        "PMIx_server_register_nspace");
}

std::vector<std::string> Server::admit(int rank) {
  const pmix_proc_t client = process_named(job_, static_cast<pmix_rank_t>(rank));
  check(PMIx_server_register_client(&client, geteuid(), getegid(), this, nullptr, nullptr),
        "PMIx_server_register_client");
  char** entries = nullptr;
  check(PMIx_server_setup_fork(&client, &entries), "PMIx_server_setup_fork");
  std::vector<std::string> environment;
  for (char** entry = entries; *entry != nullptr; ++entry) {
    environment.emplace_back(*entry);
    std::free(*entry);
  }
  std::free(static_cast<void*>(entries));
  return environment;
}

int Server::record(void* server, Event event) {
  Server& self = *static_cast<Server*>(server);
  const std::scoped_lock lock(self.mutex_);
  self.events_.push_back(std::move(event));
  self.doorbell_.ring();
  return PMIX_OPERATION_SUCCEEDED;
}

std::vector<Server::Event> Server::take_events() {
  const std::scoped_lock lock(mutex_);
  doorbell_.silence();
  return std::exchange(events_, {});
}

}  // namespace troupe::pmix
