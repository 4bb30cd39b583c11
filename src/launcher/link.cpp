#include "launcher/link.h"

#include "base/error.h"
#include "base/text.h"

namespace troupe::launcher {

void Link::send(const AgentMessage& message) {
  if (channel) channel->send(message);
}

std::optional<AgentMessage> Link::next() {
  if (!channel) return std::nullopt;
  while (!has_greeted) {
    const std::optional<std::string> line = channel->next_line();
    if (!line) return std::nullopt;
    if (line->empty()) continue;
    if (!line->starts_with(greeting))
      return AgentMessage{.kind = AgentMessage::Kind::remark,
                          .text = fmt::format("{} says: {}", host, *line)};
    has_greeted = true;
    if (const std::string version = line->substr(greeting.size()); version != TROUPE_VERSION)
      fail(ErrorClass::other, "it is version {} of Troupe, and this is " TROUPE_VERSION,
           printable(version));
  }
  return channel->next();
}

std::string Link::describe_loss() const {
  if (has_greeted || !process) return fmt::format("the launcher's agent on {} died", name());
  return fmt::format(
      "cannot reach {}: {} ended before the agent started; check the name, that logging in needs "
      "no password, and that Troupe is at the same path there",
      host, means);
}

}  // namespace troupe::launcher
