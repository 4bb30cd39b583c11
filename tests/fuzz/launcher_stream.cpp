// The stream from an agent to the head, with its greeting. It covers the head's messages too.
#include "base/archive.h"
#include "base/error.h"
#include "fuzz/targets.h"
#include "launcher/job.h"
#include "launcher/link.h"

namespace troupe::fuzz {
namespace {

using namespace launcher;

// What the head and the agent take for granted.
void rely_on(const AgentMessage& message) {
  require(message.rank >= 0 && message.rank < Job::most_ranks);
  if (message.kind == AgentMessage::Kind::ready)
    require(from_bytes<Capacity>(message.text).value().cores >= 0);
  if (message.kind == AgentMessage::Kind::request) {
    const LauncherRequest request = from_bytes<LauncherRequest>(message.text).value();
    for (const SpawnProgram& program : request.programs)
      require(!program.command.empty() && program.counts.at(0) > 0);
  }
  if (message.kind != AgentMessage::Kind::start) return;
  const Job job = from_bytes<Job>(message.text).value();
  require(job.binding.unit <= Unit::package && job.binding.region <= Unit::package);
  for (const RankLocation& location : job.locations)
    require(!job.programs.at(static_cast<std::size_t>(location.program)).command.empty());
}

void decode_launcher_stream(std::string_view bytes) try {
  Link link{.host = "a", .channel = Channel(file_with(bytes), file_with(""))};
  const Channel::Events readable{{{.revents = POLLIN}, {}}};
  while (link.channel->transfer(readable.data())) {
    while (const std::optional<AgentMessage> message = link.next()) rely_on(*message);
  }
} catch (const Error& error) {
  require(std::string_view(error.what()).find('\n') == std::string_view::npos);
}

std::string stream_of(const AgentMessage& message) {
  const Descriptor file = file_with("");
  Channel channel(file_with(""), Descriptor(dup(file.get())));
  channel.send_line(fmt::format("Welcome\n{}{}", greeting, TROUPE_VERSION));
  channel.send(message);
  channel.send({AgentMessage::Kind::finished});
  channel.flush();
  std::string bytes(static_cast<std::size_t>(lseek(file.get(), 0, SEEK_CUR)), '\0');
  require(pread(file.get(), bytes.data(), bytes.size(), 0) > 0);
  return bytes;
}

std::vector<std::string> seeds_of_launcher_stream() {
  const Job job{.programs = {{.command = {"a.out", "1"}, .folder = "/", .settings = {{"A", "1"}}}},
                .locations = {{0, 0}, {1, 0}},
                .environment = {{"B", "2"}},
                .binding = {.unit = Unit::core}};
  const LauncherRequest spawn{.programs = {{.command = {"a.out"}, .counts = {4, 2}}}};
  return {stream_of({AgentMessage::Kind::request, 0, 1, to_bytes(spawn)}),
          stream_of({AgentMessage::Kind::start, 0, 1, to_bytes(job)}),
          stream_of({.kind = AgentMessage::Kind::ready, .text = to_bytes(Capacity())}),
          stream_of({AgentMessage::Kind::output, 3, STDOUT_FILENO, "a line\n"})};
}

}  // namespace

const Target launcher_stream{decode_launcher_stream, seeds_of_launcher_stream};

}  // namespace troupe::fuzz
