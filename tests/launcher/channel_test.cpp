#include "launcher/channel.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/archive.h"
#include "launcher/job.h"
#include "launcher/message_check.h"
#include "support/errors.h"

namespace troupe::launcher {
namespace {

Channel channel_after(const std::string& bytes) {
  Descriptor file(memfd_create("stream", MFD_CLOEXEC));
  write_all(file.get(), bytes);
  lseek(file.get(), 0, SEEK_SET);
  Channel channel(std::move(file), Descriptor(memfd_create("unused", MFD_CLOEXEC)));
  const Channel::Events readable{{{.revents = POLLIN}, {}}};
  while (channel.transfer(readable.data())) continue;
  return channel;
}

TEST(Channel, RefusesWhatItWouldWaitForWithoutEnd) {
  const auto is_refused = testing::fails_with(ErrorClass::other, "launcher's stream");
  const auto remark = [](int rank, int text_bytes) {
    return to_bytes(std::array{static_cast<int>(AgentMessage::Kind::remark), rank, 0, text_bytes}) +
           "\n";
  };
  EXPECT_TRUE(channel_after(remark(0, 0)).next());
  EXPECT_FALSE(channel_after(remark(0, 20 << 20)).next());
  EXPECT_THAT([&] { channel_after(remark(0, 1 << 30)).next(); }, is_refused);
  EXPECT_THAT([&] { channel_after(remark(-2, 0)).next(); }, is_refused);
  EXPECT_THAT([&] { channel_after(std::string(2 << 20, 'x')).next_line(); }, is_refused);
}

TEST(AgentMessage, MakesNoSenseWithNumbersOutOfRange) {
  using enum AgentMessage::Kind;
  const auto job = [](RankLocation location, std::vector<std::string> command) {
    return to_bytes(Job{.programs = {{.command = std::move(command)}}, .locations = {location}});
  };
  EXPECT_TRUE(is_valid({start, 0, 0, job({0, 0}, {"a"})}));
  for (const AgentMessage& message :
       std::vector<AgentMessage>{{start, 0, 1, job({0, 0}, {"a"})},
                                 {start, 0, 0, job({0, 1}, {"a"})},
                                 {start, 0, 0, job({0, 0}, {})},
                                 {start, 0, 0, "text"},
                                 {ready, 0, 0, to_bytes(Capacity{.packages = 1 << 30})},
                                 {exited, Job::most_ranks},
                                 {output, 0, 7},
                                 {taken, 0, -1},
                                 {signal, 0, 1000}}) {
    EXPECT_FALSE(is_valid(message)) << static_cast<int>(message.kind);
  }
}

}  // namespace
}  // namespace troupe::launcher
