#include "pmix/server.h"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <pmix_server.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <thread>

#include "base/archive.h"
#include "base/environment_defaults.h"
#include "pmix/accept_filter.h"
#include "pmix/plug_ins.h"
#include "pmix/values.h"
#include "pmix/workarounds.h"

namespace troupe::pmix {
namespace {

// Some of the library's callbacks have no argument that could point to the server.
Server* only_server = nullptr;

// PMIx takes node names in a list with separators, which a host's real name might contain.
std::string name_of_node(int node) { return fmt::format("node{}", node); }

int rank_of(const pmix_proc_t* process) { return static_cast<int>(process->rank); }

bool names_help_file_of_open_mpi(const pmix_info_t& item) {
  const pmix_value_t& value = item.value;
  if (value.type == PMIX_BYTE_OBJECT) return bytes_in(value).find("help-") != std::string::npos;
  return value.type == PMIX_STRING && value.data.string != nullptr &&
         std::string_view(value.data.string).starts_with("help-");
}

// The library reads the data later, on its own thread, and then hands it back.
auto reply_through(pmix_modex_cbfunc_t on_done, void* argument) {
  return [=](bool has_succeeded, const std::string& data) {
    auto* copy = new std::string(data);
    on_done(
        has_succeeded ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, copy->empty() ? nullptr : copy->data(),
        copy->size(), argument, [](void* used) { delete static_cast<std::string*>(used); }, copy);
  };
}

// Without it PMIx fails with no reason given, or listens where its clients cannot connect.
void require_loopback() {
  ifaddrs* found = nullptr;
  if (getifaddrs(&found) != 0) return;
  const std::shared_ptr<ifaddrs> owner(found, freeifaddrs);
  for (constexpr unsigned wanted = IFF_LOOPBACK | IFF_UP; found != nullptr;
       found = found->ifa_next) {
    if ((found->ifa_flags & wanted) == wanted && found->ifa_addr != nullptr &&
        found->ifa_addr->sa_family == AF_INET)
      return;
  }
  fail(ErrorClass::other,
       "the loopback interface is down on {}, or has no IPv4 address, and ranks reach mpirun "
       "through it; run `ip link set lo up`",
       host_name());
}

}  // namespace

Server::Server(std::uint64_t job, const std::vector<RankLocation>& locations, int own_node,
               const Topology& topology, bool is_tolerant, const Universe& universe)
    : job_(fmt::format("{}{:016x}", own_job_prefix, job)) {
  only_server = this;
  accept_only(job_);
  start(own_node, topology);
  watch_connections();
  register_job(locations, own_node, topology, is_tolerant, universe);
}

void Server::start(int own_node, const Topology& topology) {
  if (const std::string limits = limits_nearly_reached(workarounds::descriptors_to_start,
                                                       workarounds::bytes_to_start_server);
      !limits.empty())
    fail(ErrorClass::other, "there is no room to start the PMIx server on {}{}", host_name(),
         limits);

  require_loopback();

  using enum Event::Kind;
  static pmix_server_module_t module{};
  module.client_connected = [](const pmix_proc_t* client, void*, pmix_op_cbfunc_t, void*) {
    return record({connected, rank_of(client)});
  };
  module.client_finalized = [](const pmix_proc_t* client, void*, pmix_op_cbfunc_t, void*) {
    return record({finalized, rank_of(client)});
  };
  module.publish = [](const pmix_proc_t* client, const pmix_info_t* news, std::size_t count,
                      pmix_op_cbfunc_t on_done, void* argument) {
    if (count == 0 || news->value.type != PMIX_BYTE_OBJECT) return PMIX_ERR_NOT_SUPPORTED;
    if (std::string_view(news->key) == local_cards_key) {
      only_server->local_cards_[rank_of(client)] = bytes_in(news->value);
    } else if (std::string_view(news->key) == card_key) {
      record({.kind = joined, .rank = rank_of(client), .text = bytes_in(news->value)});
    } else {
      return PMIX_ERR_NOT_SUPPORTED;
    }
    on_done(PMIX_SUCCESS, argument);
    return PMIX_SUCCESS;
  };
  module.lookup = [](const pmix_proc_t* client, char** keys, const pmix_info_t*, std::size_t,
                     pmix_lookup_cbfunc_t on_done, void* argument) {
    if (keys == nullptr || *keys == nullptr || std::string_view(*keys) != local_cards_key)
      return PMIX_ERR_NOT_SUPPORTED;
    std::string bytes = to_bytes(only_server->local_cards_);
    pmix_pdata_t answer = question_about(local_cards_key);
    answer.proc = *client;
    answer.value.type = PMIX_BYTE_OBJECT;
    answer.value.data.bo = {bytes.data(), bytes.size()};
    on_done(PMIX_SUCCESS, &answer, 1, argument);
    return PMIX_SUCCESS;
  };
  module.abort = [](const pmix_proc_t* client, void*, int code, const char* reason, pmix_proc_t*,
                    std::size_t, pmix_op_cbfunc_t on_done, void* argument) {
    record({aborted, rank_of(client), code, reason ? reason : ""});
    on_done(PMIX_SUCCESS, argument);
    return PMIX_SUCCESS;
  };
  // Open MPI gives its reasons for failing in this way, each with the name of a file of its own.
  module.log = [](const pmix_proc_t* client, const pmix_info_t* entries, std::size_t count,
                  const pmix_info_t* options, std::size_t option_count, pmix_op_cbfunc_t on_done,
                  void* argument) {
    if (std::any_of(entries, entries + count, names_help_file_of_open_mpi) ||
        std::any_of(options, options + option_count, names_help_file_of_open_mpi)) {
      record({started_open_mpi, rank_of(client)});  // It needs no answer, as the job ends.
    } else if (on_done != nullptr) {  // The library holds a lock that the answer takes.
      std::thread(on_done, PMIX_ERR_NOT_SUPPORTED, argument).detach();
    }
  };
  module.fence_nb = [](const pmix_proc_t* members, std::size_t count, const pmix_info_t*,
                       std::size_t, char* data, std::size_t bytes, pmix_modex_cbfunc_t on_done,
                       void* argument) {
    if (count != 1 || members->rank != PMIX_RANK_WILDCARD) return PMIX_ERR_NOT_SUPPORTED;
    return record({.kind = fenced, .text = {data, data + bytes}}, reply_through(on_done, argument));
  };
  module.direct_modex = [](const pmix_proc_t* owner, const pmix_info_t*, std::size_t,
                           pmix_modex_cbfunc_t on_done, void* argument) {
    if (owner->nspace != only_server->job_ || rank_of(owner) < 0) return PMIX_ERR_NOT_FOUND;
    return record({wants_data, rank_of(owner)}, reply_through(on_done, argument));
  };

  const EnvironmentDefaults defaults(
      PMIx_server_init,
      with_bundled_plug_ins({
          {"PMIX_MCA_gds", "hash"},     // The default store leaves files behind if we are killed.
          {"PMIX_MCA_psec", "native"},  // munge warns where it is not running.
          {"PMIX_MCA_pmix_event_caching_window", "0"},  // Report a lost client at once.
          {"HOME", workarounds::stand_in_for_home},
      }));
  // Given a topology, PMIx does not discover its own, which is most of its start-up time.
  pmix_topology_t given{.source = const_cast<char*>("hwloc"), .topology = topology.get()};
  InfoList options;
  options.add(PMIX_TOPOLOGY2, &given, PMIX_TOPO);
  options.add(PMIX_HOSTNAME, name_of_node(own_node).c_str(), PMIX_STRING);
  check(PMIx_server_init(&module, options.data(), options.size()), "PMIx_server_init");
}

void Server::watch_connections() {
  const auto on_lost = [](std::size_t, pmix_status_t, const pmix_proc_t* client, pmix_info_t*,
                          std::size_t, pmix_info_t*, std::size_t,
                          pmix_event_notification_cbfunc_fn_t on_done, void* argument) {
    if (client != nullptr && client->nspace == only_server->job_)
      record({Event::Kind::disconnected, rank_of(client)});
    if (on_done != nullptr)
      on_done(PMIX_EVENT_ACTION_COMPLETE, nullptr, 0, nullptr, nullptr, argument);
  };
  pmix_status_t lost = PMIX_ERR_LOST_CONNECTION;
  const pmix_status_t handler =
      PMIx_Register_event_handler(&lost, 1, nullptr, 0, on_lost, nullptr, nullptr);
  check(std::min(handler, PMIX_SUCCESS), "PMIx_Register_event_handler");
}

void Server::register_job(const std::vector<RankLocation>& locations, int own_node,
                          const Topology& topology, bool is_tolerant, const Universe& universe) {
  std::map<int, std::vector<int>> ranks_by_node;
  for (int rank = 0; const RankLocation& location : locations)
    ranks_by_node[location.node].push_back(rank++);
  std::vector<std::string> nodes;
  std::vector<std::string> rank_lists;
  for (const auto& [node, ranks] : ranks_by_node) {
    nodes.push_back(name_of_node(node));
    rank_lists.push_back(fmt::format("{}", fmt::join(ranks, ",")));
  }

  InfoList facts;
  const auto size = static_cast<std::uint32_t>(locations.size());
  for (const char* key : {PMIX_JOB_SIZE, PMIX_MAX_PROCS}) facts.add(key, &size, PMIX_UINT32);
  facts.add(PMIX_UNIV_SIZE, &universe.size, PMIX_UINT32);
  facts.add_bytes(universe_key, to_bytes(universe));
  // From these two maps PMIx derives each rank's node and local peers.
  facts.add(PMIX_NODE_MAP, fmt::format("{}", fmt::join(nodes, ",")).c_str(), PMIX_STRING);
  facts.add(PMIX_PROC_MAP, fmt::format("{}", fmt::join(rank_lists, ";")).c_str(), PMIX_STRING);
  std::vector<int> nodes_by_rank(locations.size());
  std::ranges::transform(locations, nodes_by_rank.begin(), &RankLocation::node);
  facts.add_bytes(nodes_key, to_bytes(nodes_by_rank));
  if (is_tolerant) facts.add_flag(tolerance_key);
  facts.add_bytes(cache_sizes_key, to_bytes(topology.cache_sizes()));
  facts.add(topology_key, topology.to_xml().c_str(), PMIX_STRING);
  for (const int rank : ranks_by_node[own_node]) {
    InfoList own;
    own.add(PMIX_RANK, &rank, PMIX_PROC_RANK);
    own.add(PMIX_APPNUM, &locations[static_cast<std::size_t>(rank)].program, PMIX_UINT32);
    const pmix_data_array_t array{PMIX_INFO, own.size(), own.data()};
    facts.add(PMIX_PROC_DATA, &array, PMIX_DATA_ARRAY);
  }
  check(PMIx_server_register_nspace(process_named(job_, 0).nspace,
                                    static_cast<int>(ranks_by_node[own_node].size()), facts.data(),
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

// Returns what the library expects of a call that is finished, or of one that will reply.
int Server::record(Event event, Reply reply) {
  Server& self = *only_server;
  const std::scoped_lock lock(self.mutex_);
  const pmix_status_t status = reply ? PMIX_SUCCESS : PMIX_OPERATION_SUCCEEDED;
  if (event.kind == Event::Kind::fenced) {
    self.fences_.push_back(std::move(reply));
  } else if (event.kind == Event::Kind::wants_data) {
    self.data_requests_.emplace(event.rank, std::move(reply));
  }
  self.events_.push_back(std::move(event));
  self.doorbell_.ring();
  return status;
}

std::vector<Server::Event> Server::take_events() {
  const std::scoped_lock lock(mutex_);
  doorbell_.silence();
  return std::exchange(events_, {});
}

void Server::end_fence(const std::string& data) {
  std::unique_lock lock(mutex_);
  if (fences_.empty()) return;
  const Reply reply = std::move(fences_.front());
  fences_.pop_front();
  lock.unlock();
  reply(true, data);
}

void Server::export_data(int rank) {
  const auto on_found = [](pmix_status_t status, char* data, std::size_t bytes, void* owner) {
    record({.kind = Event::Kind::offers_data,
            .rank = static_cast<int>(reinterpret_cast<std::intptr_t>(owner)),
            .text = {data, data + (status == PMIX_SUCCESS ? bytes : 0)}});
  };
  const pmix_proc_t owner = process_named(job_, static_cast<pmix_rank_t>(rank));
  check(PMIx_server_dmodex_request(&owner, on_found, reinterpret_cast<void*>(std::intptr_t{rank})),
        "PMIx_server_dmodex_request");
}

void Server::import_data(int rank, const std::string& data) {
  for (;;) {
    std::unique_lock lock(mutex_);
    const auto request = data_requests_.extract(rank);
    lock.unlock();
    if (!request) return;
    request.mapped()(!data.empty(), data);
  }
}

}  // namespace troupe::pmix
