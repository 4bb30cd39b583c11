// Owners for PMIx's C structures, shared by the client and the server.
#pragma once

#include <pmix.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "base/limits.h"

namespace troupe::pmix {

// The standard key under which a launcher offers its node's topology.
inline constexpr const char* topology_key = "pmix.hwlocxml2";

// Begins the name of every job that our own launcher starts.
inline constexpr std::string_view own_job_prefix = "troupe-";

inline constexpr const char* card_key = "troupe.card";
// Set for a job that our own launcher keeps running when a rank dies.
inline constexpr const char* tolerance_key = "troupe.tolerant";
// PMIx answers one question about one rank at a time, which would make start-up quadratic. So our
// own launcher also gives two lists: each rank's node, and the cards of this node's ranks.
inline constexpr const char* nodes_key = "troupe.nodes";
inline constexpr const char* local_cards_key = "troupe.local-cards";
// The node's CacheSizes, from our own launcher, so that a rank need not load the topology for them.
inline constexpr const char* cache_sizes_key = "troupe.cache-sizes";

// The Universe, from our own launcher.
inline constexpr const char* universe_key = "troupe.universe";

inline void check(pmix_status_t status, const char* call) {
  // A call that is given no callback blocks, and then reports the second of these.
  if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED) {
    fail(ErrorClass::other, "{} failed: {}{}", call, PMIx_Error_string(status),
         limits_nearly_reached());
  }
}

inline pmix_proc_t process_named(const std::string& job, pmix_rank_t rank) {
  pmix_proc_t process{};
  job.copy(process.nspace, PMIX_MAX_NSLEN);
  process.rank = rank;
  return process;
}

inline pmix_pdata_t question_about(std::string_view key) {
  pmix_pdata_t question{};
  key.copy(question.key, PMIX_MAX_KEYLEN);
  return question;
}

inline std::string bytes_in(const pmix_value_t& value) {
  return {value.data.bo.bytes, value.data.bo.size};
}

class InfoList {
 public:
  InfoList() = default;
  InfoList(const InfoList&) = delete;
  InfoList& operator=(const InfoList&) = delete;
  ~InfoList() {
    for (pmix_info_t& item : items_) PMIX_INFO_DESTRUCT(&item);
  }

  // Copies the value.
  void add(const char* key, const void* value, pmix_data_type_t type) {
    check(PMIx_Info_load(&items_.emplace_back(), key, value, type), "PMIx_Info_load");
  }
  void add_bytes(const char* key, const std::string& bytes) {
    const pmix_byte_object_t object{const_cast<char*>(bytes.data()), bytes.size()};
    add(key, &object, PMIX_BYTE_OBJECT);
  }
  void add_flag(const char* key) {
    const bool is_set = true;
    add(key, &is_set, PMIX_BOOL);
  }

  pmix_info_t* data() { return items_.data(); }
  std::size_t size() const { return items_.size(); }

 private:
  std::vector<pmix_info_t> items_;
};

}  // namespace troupe::pmix
