#include "pmix/client.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "base/system.h"
#include "pmix/values.h"

namespace troupe::pmix {
namespace {

constexpr const char* card_key = "troupe.card";

struct ReleaseValue {
  void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};
using Value = std::unique_ptr<pmix_value_t, ReleaseValue>;

class Client final : public Bootstrap {
 public:
  Client() {
    // The default store takes four times as long to open, and leaves files behind if we are killed.
    const EnvironmentDefault store("PMIX_MCA_gds", "hash");
    check(PMIx_Init(&self_, nullptr, 0), "PMIx_Init");
    size_ = static_cast<int>(require(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32);
    // A program that this one starts must not take itself for this rank.
    unsetenv("PMIX_NAMESPACE");
  }

  int rank() const override { return static_cast<int>(self_.rank); }
  int size() const override { return size_; }

  std::vector<int> local_ranks() override {
    std::istringstream list(
        require(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, PMIX_STRING)->data.string);
    std::vector<int> ranks;
    for (int rank = 0; list >> rank; list.ignore()) ranks.push_back(rank);
    std::ranges::sort(ranks);
    return ranks;
  }

  std::optional<std::string> topology_xml() override {
    InfoList options;
    options.add_flag(PMIX_OPTIONAL);
    const Value xml = get(PMIX_RANK_WILDCARD, topology_key, PMIX_STRING, options);
    return xml ? std::optional<std::string>(xml->data.string) : std::nullopt;
  }

  void publish(const std::string& card) override {
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {const_cast<char*>(card.data()), card.size()};
    check(PMIx_Put(PMIX_GLOBAL, card_key, &value), "PMIx_Put");
    check(PMIx_Commit(), "PMIx_Commit");
    InfoList options;
    options.add_flag(PMIX_COLLECT_DATA);
    check(PMIx_Fence(nullptr, 0, options.data(), options.size()), "PMIx_Fence");
  }

  std::string look_up(int rank) override {
    const Value card = require(static_cast<pmix_rank_t>(rank), card_key, PMIX_BYTE_OBJECT);
    return {card->data.bo.bytes, card->data.bo.size};
  }

  void start_barrier(std::function<void()> on_done) override {
    on_barrier_done_ = std::move(on_done);
    // A barrier that fails has lost a rank. The launcher reports that, and waiting would not help.
    const auto finish = [](pmix_status_t /*status*/, void* client) {
      static_cast<Client*>(client)->on_barrier_done_();
    };
    const pmix_status_t status = PMIx_Fence_nb(nullptr, 0, nullptr, 0, finish, this);
    check(status, "PMIx_Fence_nb");
    if (status == PMIX_OPERATION_SUCCEEDED) on_barrier_done_();
  }

  void leave() override { check(PMIx_Finalize(nullptr, 0), "PMIx_Finalize"); }

  bool abort(int code, const std::string& reason) override {
    return PMIx_Abort(code, reason.c_str(), nullptr, 0) == PMIX_SUCCESS;
  }

 private:
  // Null if the value is missing or of another type: launchers differ in both.
  Value get(pmix_rank_t rank, const char* key, pmix_data_type_t type, InfoList& options) const {
    const pmix_proc_t owner = process_named(self_.nspace, rank);
    pmix_value_t* found = nullptr;
    if (PMIx_Get(&owner, key, options.data(), options.size(), &found) != PMIX_SUCCESS) return {};
    Value value(found);
    return value->type == type ? std::move(value) : nullptr;
  }

  Value require(pmix_rank_t rank, const char* key, pmix_data_type_t type) const {
    InfoList no_options;
    Value value = get(rank, key, type, no_options);
    if (value) return value;
    if (rank == PMIX_RANK_WILDCARD) fail(ErrorClass::other, "the launcher does not supply {}", key);
    fail(ErrorClass::peer_lost, "rank {} has not published its address; it may have died", rank);
  }

  pmix_proc_t self_{};
  int size_ = 0;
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
