#include "pmix/client.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <sstream>
#include <utility>

#include "base/archive.h"
#include "base/environment_defaults.h"
#include "base/settings.h"
#include "base/system.h"
#include "pmix/plug_ins.h"
#include "pmix/requests.h"
#include "pmix/values.h"
#include "pmix/workarounds.h"
#include "topology/caches.h"

namespace troupe::pmix {
namespace {

using workarounds::seconds_for_ever;

// A card may have to come from a host that has gone silent. TCP can take as long again as an outage
// to resume, and mpirun should be the first to give up.
int seconds_for_a_card() {
  const int limit = read_settings(environ).silence_limit;
  return limit == 0 ? seconds_for_ever : std::min(limit, seconds_for_ever) * 3 + 5;
}

// PMIx takes its MCA parameters only from the environment and from files.
EnvironmentDefaults::Values client_defaults() {
  // The default store takes four times as long to open, and leaves files behind if we are killed.
  EnvironmentDefaults::Values values{{"PMIX_MCA_gds", "hash"},
                                     {"HOME", workarounds::stand_in_for_home}};
  // Slurm offers munge first, and a PMIx that was built without it warns on every rank.
  if (environment_value("PMIX_SECURITY_MODE").find("native") != std::string_view::npos)
    values["PMIX_MCA_psec"] = "native";
  return with_bundled_plug_ins(std::move(values));
}

struct ReleaseValue {
  void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};
using Value = std::unique_ptr<pmix_value_t, ReleaseValue>;

class Client final : public Bootstrap {
 public:
  Client() {
    const EnvironmentDefaults defaults(PMIx_Init, client_defaults());
    if (const std::string limit = limits_nearly_reached(workarounds::descriptors_to_start,
                                                        workarounds::bytes_to_start_client);
        !limit.empty())
      fail(ErrorClass::other, "there is no room to connect to the launcher{}", limit);
    if (const pmix_status_t status = PMIx_Init(&self_, nullptr, 0); status != PMIX_SUCCESS) {
      fail(ErrorClass::other,
           "cannot reach the launcher's PMIx server: {}; if no launcher started this program, "
           "unset PMIX_NAMESPACE{}",
           PMIx_Error_string(status), limits_nearly_reached());
    }
    size_ = static_cast<int>(require(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32);
    for (const pmix_data_type_t type : workarounds::program_number_types) {
      if (const Value number = get_if_known(self_.rank, PMIX_APPNUM, type))
        program_number_ = number->data.integer;
    }
    if (const Value nodes = get_if_known(PMIX_RANK_WILDCARD, nodes_key, PMIX_BYTE_OBJECT))
      nodes_ = from_bytes<std::vector<int>>(bytes_in(*nodes)).value();
    if (const Value sizes = get_if_known(PMIX_RANK_WILDCARD, cache_sizes_key, PMIX_BYTE_OBJECT))
      offer_cache_sizes(from_bytes<CacheSizes>(bytes_in(*sizes)).value());
    watch_launcher();
  }
  ~Client() override { watching_client_ = nullptr; }

  int rank() const override { return static_cast<int>(self_.rank); }
  int size() const override { return size_; }
  int program_number() const override { return program_number_; }

  std::optional<std::uint64_t> job_name() const override {
    if (!is_own_launcher()) return std::nullopt;  // Others' names can be guessed.
    return std::hash<std::string_view>()(self_.nspace);
  }

  // Not every launcher gives the node numbers of other hosts' ranks.
  std::uint64_t host_of(int rank) override {
    if (!nodes_.empty())
      return static_cast<std::uint64_t>(nodes_.at(static_cast<std::size_t>(rank)));
    const Value name = require(static_cast<pmix_rank_t>(rank), PMIX_HOSTNAME, PMIX_STRING);
    return std::hash<std::string_view>()(name->data.string);
  }

  std::vector<int> local_ranks() override {
    std::istringstream list(
        require(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, PMIX_STRING)->data.string);
    std::vector<int> ranks;
    for (int rank = 0; list >> rank; list.ignore()) ranks.push_back(rank);
    std::ranges::sort(ranks);
    return ranks;
  }

  std::optional<std::string> topology_xml() override {
    const Value xml = get_if_known(PMIX_RANK_WILDCARD, topology_key, PMIX_STRING);
    return xml ? std::optional<std::string>(xml->data.string) : std::nullopt;
  }

  Universe universe() const override {
    if (const Value own = get_if_known(PMIX_RANK_WILDCARD, universe_key, PMIX_BYTE_OBJECT))
      return from_bytes<Universe>(bytes_in(*own)).value();
    const Value size = get_if_known(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE, PMIX_UINT32);
    return {size ? static_cast<int>(size->data.uint32) : 0};
  }

  LauncherAnswer ask(const LauncherRequest& request) override { return ask_server(request); }

  void publish(const std::string& card) override {
    // A card leaves its host only if someone looks it up. But if a script has run an MPI program
    // as this rank before, other hosts may have kept the old card, and only collecting replaces it.
    // And in a tolerant job, a host may be gone by the time that its cards are wanted.
    InfoList at_once;
    at_once.add_flag(PMIX_IMMEDIATE);
    has_old_cards_ = get(self_.rank, card_key, PMIX_BYTE_OBJECT, at_once) != nullptr;
    must_collect_ = is_tolerant() || has_old_cards_;

    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {const_cast<char*>(card.data()), card.size()};
    check(PMIx_Put(PMIX_GLOBAL, card_key, &value), "PMIx_Put");
    check(PMIx_Commit(), "PMIx_Commit");
    if (is_own_launcher()) tell_launcher(local_cards_key, card);
  }

  void finish_publishing() override {
    const pmix_status_t status = barrier_status_;
    if (status == PMIX_ERR_PARTIAL_SUCCESS || status == PMIX_ERR_LOST_CONNECTION)
      fail(ErrorClass::peer_lost, "another rank has ended while the job was starting");
    check(status, "PMIx_Fence_nb");
    if (is_own_launcher()) fetch_local_cards();
  }

  // The server holds the request until that rank has committed its card.
  void watch_for_card(int rank, const std::function<void()>& on_published) override {
    if (has_old_cards_) return;
    struct Watch {
      pmix_proc_t owner;
      std::function<void()> on_published;
      InfoList options;
    };
    const auto finish = [](pmix_status_t status, pmix_value_t* /*card*/, void* argument) {
      const std::unique_ptr<Watch> done(static_cast<Watch*>(argument));
      if (status == PMIX_SUCCESS) done->on_published();
    };
    auto* watch =
        new Watch{process_named(self_.nspace, static_cast<pmix_rank_t>(rank)), on_published};
    watch->options.add(PMIX_TIMEOUT, &seconds_for_ever, PMIX_INT);
    if (PMIx_Get_nb(&watch->owner, card_key, watch->options.data(), watch->options.size(), finish,
                    watch) != PMIX_SUCCESS)
      delete watch;
  }

  std::string look_up(int rank) override {
    if (auto local = local_cards_.extract(rank)) return std::move(local.mapped());
    return bytes_in(*require(static_cast<pmix_rank_t>(rank), card_key, PMIX_BYTE_OBJECT));
  }

  void start_barrier(std::function<void()> on_done) override {
    on_barrier_done_ = std::move(on_done);
    // A barrier that fails has lost a rank. The launcher reports that, and waiting would not help.
    const auto finish = [](pmix_status_t status, void* argument) {
      Client& client = *static_cast<Client*>(argument);
      client.barrier_status_ = status;
      std::exchange(client.on_barrier_done_, {})();
    };
    const bool collects =
        std::exchange(must_collect_, false) || workarounds::every_fence_must_collect(self_.nspace);
    InfoList& options = barrier_options_.emplace();
    if (collects) options.add_flag(PMIX_COLLECT_DATA);
    const pmix_status_t status =
        PMIx_Fence_nb(nullptr, 0, options.data(), options.size(), finish, this);
    check(status, "PMIx_Fence_nb");
    if (status == PMIX_OPERATION_SUCCEEDED) finish(PMIX_SUCCESS, this);
  }

  void leave() override {
    watching_client_ = nullptr;
    check(PMIx_Finalize(nullptr, 0), "PMIx_Finalize");
  }

  void abort(int code, const std::string& reason) override {
    watching_client_ = nullptr;
    PMIx_Abort(code, reason.c_str(), nullptr, 0);
  }
  bool is_own_launcher() const override {
    return std::string_view(self_.nspace).starts_with(own_job_prefix);
  }
  bool is_tolerant() const override {
    return is_own_launcher() &&
           get_if_known(PMIX_RANK_WILDCARD, tolerance_key, PMIX_BOOL) != nullptr;
  }
  void introduce(const std::string& card) override {
    if (is_own_launcher()) tell_launcher(card_key, card);
  }

 private:
  void watch_launcher() {
    const auto on_lost = [](std::size_t, pmix_status_t, const pmix_proc_t* source, pmix_info_t*,
                            std::size_t, pmix_info_t*, std::size_t,
                            pmix_event_notification_cbfunc_fn_t on_done, void* argument) {
      // A server may report the loss of another rank with the same code.
      const Client* client = watching_client_;
      if (client != nullptr && source != nullptr && !client->is_other_rank(*source))
        client->end_with_launcher();
      if (on_done != nullptr) on_done(PMIX_SUCCESS, nullptr, 0, nullptr, nullptr, argument);
    };
    watching_client_ = this;
    pmix_status_t lost = PMIX_ERR_LOST_CONNECTION;
    const pmix_status_t handler =
        PMIx_Register_event_handler(&lost, 1, nullptr, 0, on_lost, nullptr, nullptr);
    check(std::min(handler, PMIX_SUCCESS), "PMIx_Register_event_handler");
  }

  bool is_other_rank(const pmix_proc_t& process) const {
    return std::string_view(process.nspace) == self_.nspace && process.rank != self_.rank &&
           std::cmp_less(process.rank, size_);
  }

  static void tell_launcher(const char* key, const std::string& bytes) {
    InfoList news;
    news.add_bytes(key, bytes);
    check(PMIx_Publish(news.data(), news.size()), "PMIx_Publish");
  }

  void fetch_local_cards() {
    pmix_pdata_t answer = question_about(local_cards_key);
    check(PMIx_Lookup(&answer, 1, nullptr, 0), "PMIx_Lookup");
    local_cards_ = from_bytes<decltype(local_cards_)>(bytes_in(answer.value)).value();
    PMIX_PDATA_DESTRUCT(&answer);
  }

  // Null if the value is missing or of another type: launchers differ in both.
  Value get(pmix_rank_t rank, const char* key, pmix_data_type_t type, InfoList& options) const {
    const pmix_proc_t owner = process_named(self_.nspace, rank);
    pmix_value_t* found = nullptr;
    if (PMIx_Get(&owner, key, options.data(), options.size(), &found) != PMIX_SUCCESS) return {};
    Value value(found);
    return value->type == type ? std::move(value) : nullptr;
  }

  // Does not wait for the value to turn up.
  Value get_if_known(pmix_rank_t rank, const char* key, pmix_data_type_t type) const {
    InfoList options;
    options.add_flag(PMIX_OPTIONAL);
    return get(rank, key, type, options);
  }

  Value require(pmix_rank_t rank, const char* key, pmix_data_type_t type) const {
    InfoList options;
    options.add(PMIX_TIMEOUT, &seconds_for_a_card_, PMIX_INT);
    Value value = get(rank, key, type, options);
    if (value) return value;
    if (key == card_key) fail_to_find_card(static_cast<int>(rank));
    fail(ErrorClass::other, "the launcher does not supply {}", key);
  }

  // The library's event handlers carry no context.
  static inline std::atomic<const Client*> watching_client_ = nullptr;

  const int seconds_for_a_card_ = seconds_for_a_card();
  pmix_proc_t self_{};
  int size_ = 0;
  int program_number_ = 0;
  // These two are empty under other launchers.
  std::vector<int> nodes_;
  std::map<int, std::string> local_cards_;  // Each is kept until it is first looked up.
  bool has_old_cards_ = false;
  bool must_collect_ = false;  // In the next barrier.
  std::optional<InfoList> barrier_options_;
  std::atomic<pmix_status_t> barrier_status_ = PMIX_SUCCESS;
  std::function<void()> on_barrier_done_;
};

}  // namespace

std::unique_ptr<Bootstrap> connect_to_launcher() {
  // With no server, PMIx_Init takes over 10 ms to say so.
  if (std::getenv("PMIX_NAMESPACE") == nullptr) return nullptr;
  return std::make_unique<Client>();
}

std::string library_version() { return PMIx_Get_version(); }

}  // namespace troupe::pmix
