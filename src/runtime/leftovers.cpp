#include "runtime/leftovers.h"

namespace troupe {
namespace {

constexpr std::size_t most_lines = 20;

std::string describe(const Engine& engine, const Message& message) {
  const Envelope& envelope = message.header.envelope;
  const Ledger* ledger = engine.ledger_of(envelope.context);
  const std::string sender = ledger != nullptr
                                 ? ledger->title_of(message.peer)
                                 : fmt::format("rank {} of the world", rank_of(message.peer));
  const std::string where =
      ledger != nullptr ? ledger->title() : "a communicator that has been freed";
  if (is_for_collectives(envelope.context))
    return fmt::format("collective {} on {} was called by {}, but never by this rank",
                       envelope.tag / 2 + 1, where, sender);
  return fmt::format("unreceived message: {} from {}, tag {}, on {}",
                     describe_data(message.header.bytes, type_in(message.header.signature)), sender,
                     envelope.tag, where);
}

std::string describe(Engine& engine, UserRequest& request) {
  const std::string line =
      CodePlace::of_call_returning_to(request.maker.return_address).source_line();
  Needs needs;
  if (request.is_active) request.list_needs(needs);
  return fmt::format(
      "leaked request: from {}{}{}, {}", request.maker.name, line.empty() ? "" : " at ", line,
      !needs.empty()      ? "still waiting for " + engine.witness().describe(needs.front())
      : request.is_active ? "which is done but was never waited for"
                          : "which was never freed");
}

}  // namespace

void list_leftovers(Process& process) {
  const auto list = [&](const auto& items) {
    for (auto* item : std::span(items).first(std::min(items.size(), most_lines)))
      log_line(fmt::format("{}strict: {}", process.rank_prefix(), describe(process.engine, *item)));
    if (items.size() > most_lines)
      log_line(
          fmt::format("{}strict: and {} more", process.rank_prefix(), items.size() - most_lines));
  };
  std::vector<Message*> messages = process.engine.held_messages();
  // The library's own have no signature.
  std::erase_if(messages, [](const Message* message) {
    return is_for_collectives(message->header.envelope.context) && message->header.signature == 0;
  });
  std::ranges::sort(messages, {}, &Message::stamp);
  list(messages);
  list(process.handles.all<UserRequest>());
}

}  // namespace troupe
