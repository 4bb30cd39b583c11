#include "runtime/leftovers.h"

namespace troupe {
namespace {

constexpr std::size_t most_lines = 20;

std::string describe(const Process& process, const Message& message) {
  const Envelope& envelope = message.header.envelope;
  const CommunicatorRecord* record = process.engine.faults.record_of(envelope.context);
  const std::string sender =
      record != nullptr ? record->title_of(*message.member) : message.member->title();
  const std::string where =
      record != nullptr ? record->title() : "a communicator that has been freed";
  if (is_for_collectives(envelope.context))
    return fmt::format("collective {} on {} was called by {}, but never matched by this rank",
                       envelope.tag / 2 + 1, where, sender);
  return fmt::format("unreceived message: {} from {}, tag {}, on {}",
                     describe_data(message.header.bytes, type_in(message.header.signature)), sender,
                     envelope.tag, where);
}

std::string describe(const Process& process, UserRequest& request) {
  const std::string line =
      CodePlace::of_call_returning_to(request.maker.return_address).source_line();
  Dependencies dependencies;
  if (request.is_active) request.list_dependencies(dependencies);
  return fmt::format(
      "leaked request: from {}{}{}, {}", request.maker.name, line.empty() ? "" : " at ", line,
      !dependencies.empty()
          ? "still waiting for " + process.diagnosis.waits.describe(dependencies.front())
      : request.is_active ? "which is done but was never waited for"
                          : "which was never freed");
}

}  // namespace

void list_leftovers(Process& process) {
  const bool is_strict = process.settings().strict;
  const char* label = is_strict ? "strict" : "warning";
  const auto list = [&](const auto& items) {
    for (auto* item : std::span(items).first(std::min(items.size(), most_lines)))
      log_line(fmt::format("{}{}: {}", process.rank_prefix(), label, describe(process, *item)));
    if (items.size() > most_lines)
      log_line(fmt::format("{}{}: and {} more", process.rank_prefix(), label,
                           items.size() - most_lines));
  };
  std::vector<Message*> messages = process.engine.messaging.unexpected_messages();
  std::erase_if(messages, [&](const Message* message) {
    const Header& header = message->header;
    if (message->member->world->failure_of(header.envelope.context) != nullptr) return true;
    // The library's own have no signature.
    return is_for_collectives(header.envelope.context) ? header.signature == 0 : !is_strict;
  });
  std::ranges::sort(messages, {}, [](const Message* message) { return message->stamp; });
  list(messages);
  process.engine.areas.warn_of_unmatched_calls();
  if (is_strict) list(process.handles.all<UserRequest>());
}

}  // namespace troupe
