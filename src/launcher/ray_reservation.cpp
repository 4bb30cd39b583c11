#include "launcher/ray_reservation.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "launcher/processes.h"
#include "launcher/ray_packets.h"

namespace troupe::launcher {
namespace {

[[noreturn]] void fail_to_understand_broker() {
  fail(ErrorClass::other,
       "cannot understand Troupe's Python package; install version " TROUPE_VERSION " of it");
}

// The numbers of ranks that would do, largest first.
std::set<int, std::greater<>> possible_sizes(Mapping mapping) {
  std::set<int, std::greater<>> sizes;
  for (int room = Job::most_ranks; sizes.insert(fit(mapping, room)).second;)
    room = *sizes.rbegin() - 1;
  return sizes;
}

}  // namespace

RayReservation::RayReservation(RayBroker& broker, int job, const Options& options)
    : socket_(broker.add_job()), program_count_(options.job.programs.size()) {
  const RayRequest& request = options.ray;
  std::string lost;
  for (const auto& [other, slots] : options.lost_slots)
    lost += fmt::format("{}:{} ", other, fmt::join(slots, ","));
  std::vector<std::string> fields{
      "request",
      std::to_string(job),
      lost,
      fmt::to_string(fmt::join(possible_sizes(options.mapping), ",")),
      fmt::to_string(request.cpus_per_rank.value()),
      std::to_string(options.job.gpus_per_rank),
      request.spreads.value() ? "spread" : "pack",
      request.seconds_to_wait ? fmt::to_string(*request.seconds_to_wait) : ""};
  for (const Program& program : options.job.programs) {
    const auto search_path = program.settings.find("PATH");
    fields.insert(fields.end(), {program.command.front(), program.folder,
                                 search_path == program.settings.end() ? "" : search_path->second});
  }
  send_packet(socket_, {std::move(fields)});
}

std::optional<std::string> RayReservation::listen(std::vector<Link>& links) {
  while (std::optional<Packet> packet = socket_ ? receive_packet(socket_) : std::nullopt) {
    const std::vector<std::string>& fields = packet->fields;
    if (fields.empty()) {
      socket_ = {};
      return RayBroker::broker_has_ended;
    }
    if (fields.front() == "error") return fields.back();
    if (fields.front() == "granted" && fields.size() == 3) {
      missing_slots_ = static_cast<std::size_t>(size_ = to_whole_number(fields[1]).value_or(0));
      cluster_room_ = to_whole_number(fields[2]).value_or(0);
    } else {
      links.push_back(add_node(fields, std::move(packet->descriptor)));
    }
  }
  return std::nullopt;
}

Link RayReservation::add_node(const std::vector<std::string>& fields, Descriptor channel) {
  const std::size_t first_slot = 2 + program_count_;
  if (fields.front() != "node" || !channel || fields.size() <= first_slot ||
      fields.size() - first_slot > missing_slots_)
    fail_to_understand_broker();
  const auto slots = fields.begin() + static_cast<std::ptrdiff_t>(first_slot);
  nodes_.push_back({fields[1], {fields.begin() + 2, slots}, {slots, fields.end()}});
  missing_slots_ -= nodes_.back().gpus.size();
  make_room_for_descriptors(2 * nodes_.size(), fmt::format("{} nodes", nodes_.size()));
  Descriptor twin(check_system_call(fcntl(channel.get(), F_DUPFD_CLOEXEC, 0), "copy a socket"));
  return {fields[1], "Ray", std::nullopt, Channel(std::move(channel), std::move(twin))};
}

Assignment RayReservation::assign_ranks(Mapping& mapping) const {
  if (fit(mapping, size_) != size_) fail_to_understand_broker();
  Assignment assignment;
  std::vector<int> slots;
  for (const Node& node : nodes_) {
    assignment.nodes.push_back(node.name);
    slots.push_back(static_cast<int>(node.gpus.size()));
  }
  assignment.locations = locate_ranks(mapping, std::move(slots));
  return assignment;
}

Job RayReservation::job_for(int node, Job job) const {
  const Node& given = nodes_.at(static_cast<std::size_t>(node));
  for (std::size_t index = 0; index < program_count_; ++index)
    job.programs[index].copy = given.copies[index];
  job.reserved_gpus = given.gpus;
  return job;
}

}  // namespace troupe::launcher
