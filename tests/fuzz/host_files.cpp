// Host files, and the two other ways of naming hosts.
#include "base/error.h"
#include "base/text.h"
#include "fuzz/targets.h"
#include "launcher/hosts.h"
#include "launcher/job.h"

namespace troupe::fuzz {
namespace {

using namespace launcher;

template <typename Reader>
void try_reader(Reader read, bool names_go_to_ssh) try {
  for (const Host& host : read()) {
    require(host.slots >= 1 && host.slots <= Job::most_ranks);
    if (names_go_to_ssh)
      require(!host.name.empty() && host.name[0] != '-' && printable(host.name) == host.name);
  }
} catch (const Error& error) {
  const std::string_view text = error.what();
  require(text.size() < 1000 && text.find('\n') == std::string_view::npos);
}

void decode_host_files(std::string_view bytes) {
  const Descriptor file = file_with(bytes);
  try_reader([&] { return read_host_file("/proc/self/fd/" + std::to_string(file.get())); }, true);
  try_reader([&] { return read_host_list(bytes); }, true);
  // A few digits can rightly stand for a million names, which would leave time for nothing else.
  const std::string_view names = bytes.substr(0, bytes.find(' '));
  std::size_t digits = 0;
  bool is_range_end = false;
  for (const char letter : names) {
    is_range_end = letter == '-' || (is_range_end && letter >= '0' && letter <= '9');
    digits += is_range_end && letter != '-' ? 1 : 0;
  }
  if (digits <= 3 && names.size() <= 64)
    try_reader([&] { return read_slurm_nodes(names, trimmed(bytes.substr(names.size()))); }, false);
}

std::vector<std::string> seeds_of_host_files() {
  return {"a slots=4 max_slots=8 # four\r\nb:2\n[fd00::1]:3\nme@fe80::1%eth0\n",
          "\xef\xbb\xbf"
          "a\rb\r",
          {"\xff\xfe"
           "a\0\n\0",
           6},
          "a, b:4,[::1]:2",
          "a[09-10,12],r[1-2]n[1] 2(x3),1,4"};
}

}  // namespace

const Target host_files{decode_host_files, seeds_of_host_files};

}  // namespace troupe::fuzz
