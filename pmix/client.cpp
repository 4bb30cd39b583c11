#include "pmix/client.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <sstream>

#include "base/archive.h"
#include "base/system.h"
#include "pmix/values.h"

namespace troupe::pmix {
namespace {

constexpr int most_seconds_for_a_card = 25;  // Its host may have gone silent.

struct ReleaseValue {
  void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};
using Value = std::unique_ptr<pmix_value_t, ReleaseValue>;

class Client final : public Bootstrap {
 public:
  Client() {
    // The default store takes four times as long to open, and leaves files behind if we are killed.
    const EnvironmentDefault store("PMIX_MCA_gds", "hash");
    // Slurm offers munge first, and a PMIx that was built without it warns on every rank.
    std::optional<EnvironmentDefault> security;
    if (environment_value("PMIX_SECURITY_MODE").find("native") != std::string_view::npos)
      security.emplace("PMIX_MCA_psec", "native");
    // Short of descriptors, the event library under PMIx would exit without a word.
    if (const std::string limit = limits_nearly_reached(8, 1 << 20); !limit.empty())
      fail(ErrorClass::other, "there is no room to connect to the launcher{}", limit);
    if (const pmix_status_t status = PMIx_Init(&self_, nullptr, 0); status != PMIX_SUCCESS) {
      fail(ErrorClass::other,
           "cannot reach the launcher's PMIx server: {}; if no launcher started this program, "
           "unset PMIX_NAMESPACE{}",
           PMIx_Error_string(status), limits_nearly_reached());
    }
    size_ = static_cast<int>(require(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32);
    // Slurm gives this as an int.
    for (const pmix_data_type_t type : std::array<pmix_data_type_t, 2>{PMIX_UINT32, PMIX_INT}) {
      if (const Value number = get_if_known(self_.rank, PMIX_APPNUM, type))
        program_number_ = number->data.integer;
    }
    if (const Value nodes = get_if_known(PMIX_RANK_WILDCARD, nodes_key, PMIX_BYTE_OBJECT))
      nodes_ = from_bytes<std::vector<int>>(bytes_in(*nodes)).value();
  }

  int rank() const override { return static_cast<int>(self_.rank); }
  int size() const override { return size_; }
  int program_number() const override { return program_number_; }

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

  void publish(const std::string& card) override {
    // A card leaves its host only if someone looks it up. But if a script has run an MPI program
    // as this rank before, other hosts may have kept the old card, and only collecting replaces it.
    // And in a tolerant job, a host may be gone by the time that its cards are wanted.
    InfoList at_once;
    at_once.add_flag(PMIX_IMMEDIATE);
    InfoList options;
    if (is_tolerant() || get(self_.rank, card_key, PMIX_BYTE_OBJECT, at_once))
      options.add_flag(PMIX_COLLECT_DATA);

    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {const_cast<char*>(card.data()), card.size()};
    check(PMIx_Put(PMIX_GLOBAL, card_key, &value), "PMIx_Put");
    check(PMIx_Commit(), "PMIx_Commit");
    if (is_own_launcher()) tell_launcher(local_cards_key, card);
    const pmix_status_t status = PMIx_Fence(nullptr, 0, options.data(), options.size());
    if (status == PMIX_ERR_PARTIAL_SUCCESS || status == PMIX_ERR_LOST_CONNECTION)
      fail(ErrorClass::peer_lost, "another rank has ended while the job was starting");
    check(status, "PMIx_Fence");
    if (is_own_launcher()) fetch_local_cards();
  }

  std::string look_up(int rank) override {
    if (auto local = local_cards_.extract(rank)) return std::move(local.mapped());
    return bytes_in(*require(static_cast<pmix_rank_t>(rank), card_key, PMIX_BYTE_OBJECT));
  }

  void start_barrier(std::function<void()> on_done) override {
    on_barrier_done_ = std::move(on_done);
    // A barrier that fails has lost a rank. The launcher reports that, and waiting would not help.
    const auto finish = [](pmix_status_t /*status*/, void* client) {
      static_cast<Client*>(client)->on_barrier_done_();
    };
    // Under Slurm, a fence that collects nothing waits only for the ranks of its own node.
    if (std::string_view(self_.nspace).starts_with("slurm.") && barrier_options_.size() == 0)
      barrier_options_.add_flag(PMIX_COLLECT_DATA);
    const pmix_status_t status =
        PMIx_Fence_nb(nullptr, 0, barrier_options_.data(), barrier_options_.size(), finish, this);
    check(status, "PMIx_Fence_nb");
    if (status == PMIX_OPERATION_SUCCEEDED) on_barrier_done_();
  }

  void leave() override { check(PMIx_Finalize(nullptr, 0), "PMIx_Finalize"); }

  void abort(int code, const std::string& reason) override {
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
    options.add(PMIX_TIMEOUT, &most_seconds_for_a_card, PMIX_INT);
    Value value = get(rank, key, type, options);
    if (value) return value;
    if (key == card_key) fail_to_find_card(static_cast<int>(rank));
    fail(ErrorClass::other, "the launcher does not supply {}", key);
  }

  pmix_proc_t self_{};
  int size_ = 0;
  int program_number_ = 0;
  // These two are empty under other launchers.
  std::vector<int> nodes_;
  std::map<int, std::string> local_cards_;  // Each is kept until it is first looked up.
  InfoList barrier_options_;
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
