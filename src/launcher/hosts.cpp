#include "launcher/hosts.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <memory>
#include <sstream>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "launcher/job.h"
#include "launcher/option_values.h"

namespace troupe::launcher {
namespace {

constexpr std::size_t most_file_bytes = 16 << 20;
constexpr std::size_t most_name_bytes = 300;  // The longest in DNS, and a user before it.
constexpr std::size_t most_slurm_nodes = 1 << 20;

int read_slots(std::string_view text) { return read_count(text, "slots"); }

// Perhaps with a user before it, and a zone after.
bool is_ipv6_address(std::string_view text) {
  text.remove_prefix(text.find('@') + 1);
  in6_addr address{};
  return inet_pton(AF_INET6, std::string(text.substr(0, text.find('%'))).c_str(), &address) == 1;
}

Host read_host_line(std::string_view line, int default_slots) {
  const std::string_view first = line.substr(0, line.find_first_of(white_space));
  if (first.find_first_of("=,") != std::string_view::npos)
    fail(ErrorClass::argument, "\"{}\" is not a host's name; give one host on each line",
         printable(first));
  Host host = read_host(first, default_slots);
  bool has_slots = host.name != first && !first.ends_with(']');
  const std::vector<std::string> words = split(line.substr(first.size()), " \t=");
  for (std::size_t index = 0; index < words.size(); index += 2) {
    const std::string key = lower_case(words[index]);
    const std::string value = index + 1 < words.size() ? words[index + 1] : "";
    const bool is_maximum = key == "max_slots" || key == "max-slots";
    if (key == "slots" || key == "count" || key == "cpu" || is_maximum) {
      const int slots = read_slots(value);
      if (!is_maximum || !has_slots) host.slots = slots;
      has_slots = true;
    } else if ((key == "user" || key == "username") && !value.empty()) {
      host.name = read_host(fmt::format("{}@{}", value, host.name)).name;
    } else if (key != "ifhn") {  // Hydra's name for the host's interface, which ranks find out.
      fail(ErrorClass::argument, "\"{}\" is not understood; write HOST, HOST:N or HOST slots=N",
           printable(words[index]));
    }
  }
  return host;
}

std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char letter = 0; text.size() <= most_file_bytes && file.get(letter);) text += letter;
  if (text.size() > most_file_bytes)
    fail(ErrorClass::argument, "the host file \"{}\" is over {} MiB", path, most_file_bytes >> 20);
  if (!file.eof()) fail_system_call(fmt::format("read the host file \"{}\"", path));

  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {  // Names in UTF-16 are ASCII.
    text.erase(0, 2);
    std::erase(text, '\0');
  }
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return text;
}

// Adds the names that one pattern stands for, such as "rack[1-2]node[01,04]".
void expand(const std::string& pattern, std::vector<Host>& hosts) {
  const std::size_t open = pattern.find('[');
  const std::size_t close = pattern.find(']', open);
  if (std::min(open, pattern.size()) > most_name_bytes || hosts.size() == most_slurm_nodes)
    fail(ErrorClass::argument, "SLURM_JOB_NODELIST has too many names, or too long a one");
  if (close == std::string::npos) return hosts.push_back({pattern});
  const std::vector<std::string> ranges = split(pattern.substr(open + 1, close - open - 1), ",");
  // Every range must give a name, or the ranges before it would multiply the work without limit.
  for (const std::string& range : ranges.empty() ? std::vector<std::string>(1) : ranges) {
    const std::string first = range.substr(0, range.find('-'));
    const std::optional<int> from = to_whole_number(first);
    const std::optional<int> to = to_whole_number(range.substr(range.find('-') + 1));
    if (!from || !to || *to < *from ||
        hosts.size() + static_cast<std::size_t>(*to - *from) > most_slurm_nodes)
      fail(ErrorClass::argument, "SLURM_JOB_NODELIST has the bad range \"{}\"", printable(range));
    for (std::int64_t number = *from; number <= *to; ++number) {
      expand(fmt::format("{}{:0{}}{}", pattern.substr(0, open), number, first.size(),
                         pattern.substr(close + 1)),
             hosts);
    }
  }
}

// Whether the name resolves to another host. Only this host's own addresses can be bound.
bool leads_elsewhere(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return false;
  const std::shared_ptr<addrinfo> owner(found, freeaddrinfo);
  for (; found != nullptr; found = found->ai_next) {
    const Descriptor probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0) return false;
  }
  return true;
}

}  // namespace

// An IPv6 address has colons of its own, and needs brackets if a count follows it.
Host read_host(std::string_view text, int default_slots) {
  Host host{.slots = default_slots};
  const std::size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && (text.find(':') == colon || text[colon - 1] == ']')) {
    host.slots = read_slots(text.substr(colon + 1));
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  // With a dash in front, ssh would take it for an option.
  if (text.empty() || text.starts_with('-') || text.size() > most_name_bytes ||
      printable(text) != text ||
      (text.find(':') != std::string_view::npos && !is_ipv6_address(text)))
    fail(ErrorClass::argument, "\"{}\" is not a host's name", printable(text));
  host.name = text;
  return host;
}

std::vector<Host> read_host_list(std::string_view list) {
  std::vector<Host> hosts;
  for (const std::string& item : split(trimmed(list), ","))
    hosts.push_back(read_host(trimmed(item)));
  if (hosts.empty()) fail(ErrorClass::argument, "the list of hosts is empty");
  return hosts;
}

std::vector<Host> read_lines(const std::string& path,
                             const std::function<Host(std::string_view line)>& read_line) {
  std::vector<Host> hosts;
  std::istringstream lines(read_text(path));
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    const std::string_view content = trimmed(std::string_view(line).substr(0, line.find('#')));
    try {
      if (!content.empty()) hosts.push_back(read_line(content));
    } catch (const Error& error) {
      fail(ErrorClass::argument, "line {} of the host file \"{}\": {}", number, path, error.what());
    }
  }
  return hosts;
}

std::vector<Host> read_host_lines(const std::string& path, int default_slots) {
  return read_lines(path,
                    [&](std::string_view line) { return read_host_line(line, default_slots); });
}

std::vector<Host> read_host_file(const std::string& path) {
  std::vector<Host> hosts = read_host_lines(path);
  if (hosts.empty()) fail(ErrorClass::argument, "the host file \"{}\" names no host", path);
  return hosts;
}

std::vector<Host> expand_slurm_names(std::string_view names) {
  std::vector<Host> hosts;
  std::string pattern;
  for (const std::string& piece : split(names, ",")) {
    pattern += pattern.empty() ? piece : "," + piece;
    if (std::ranges::count(pattern, '[') == std::ranges::count(pattern, ']'))
      expand(std::exchange(pattern, {}), hosts);
  }
  return hosts;
}

std::vector<Host> read_slurm_nodes(std::string_view names, std::string_view counts) {
  std::vector<Host> hosts = expand_slurm_names(names);
  auto next = hosts.begin();
  for (const std::string& item : split(counts, ",")) {
    const std::vector<std::string> numbers = split(item, "(x)");
    for (int left = numbers.size() > 1 ? to_whole_number(numbers[1]).value_or(0) : 1; left > 0;
         --left) {
      if (next == hosts.end() || numbers.empty()) return {};
      (next++)->slots = read_slots(numbers.front());
    }
  }
  return next == hosts.end() ? hosts : std::vector<Host>();
}

bool is_this_host(const std::string& name) {
  const std::string own = lower_case(host_name());
  const std::string given = lower_case(name);
  const std::string short_name = own.substr(0, own.find('.'));
  if (given == "localhost" || given == "127.0.0.1" || given == "::1" || given == own ||
      given == short_name || name == environment_value("SLURMD_NODENAME"))
    return true;
  // Schedulers list full names, where the host may know only its short one.
  if (!given.starts_with(short_name + ".")) return false;
  static std::map<std::string, bool> answers;  // A name may be given once for each slot.
  const auto [answer, is_new] = answers.try_emplace(given);
  if (is_new) answer->second = !leads_elsewhere(given);
  return answer->second;
}

}  // namespace troupe::launcher
