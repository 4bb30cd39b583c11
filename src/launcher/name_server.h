// The names that mpirun's jobs have published.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "bootstrap/launcher_request.h"

namespace troupe::launcher {

// A name lasts only as long as its publisher, so a replacement can publish it again.
class NameServer {
 public:
  void publish(const std::string& service, const std::string& port,
               std::function<bool()> is_publisher_live) {
    if (find(service) != nullptr) throw name_is_taken(service);
    names_[service] = {port, std::move(is_publisher_live)};
  }

  void unpublish(const std::string& service, const std::string& port) {
    const std::string* found = find(service);
    if (found == nullptr || *found != port) throw name_is_not_published(service);
    names_.erase(service);
  }

  std::string look_up(const std::string& service) const {
    if (const std::string* found = find(service)) return *found;
    throw name_is_unknown(service);
  }

  // Only to save memory.
  void forget_dead() {
    std::erase_if(names_, [](const auto& each) { return !each.second.is_publisher_live(); });
  }

 private:
  struct Name {
    std::string port;
    std::function<bool()> is_publisher_live;
  };

  const std::string* find(const std::string& service) const {
    const auto found = names_.find(service);
    const bool is_known = found != names_.end() && found->second.is_publisher_live();
    return is_known ? &found->second.port : nullptr;
  }

  std::map<std::string, Name> names_;  // By service.
};

}  // namespace troupe::launcher
