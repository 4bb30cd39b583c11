#include "base/limits.h"

#include <gmock/gmock.h>

#include "support/files.h"

namespace troupe {
namespace {

using testing::Files;
using ::testing::HasSubstr;

TEST(MemoryLimits, NameTheTightestControlGroupOfEitherVersion) {
  const Files second({{"proc/self/cgroup", "0::/a/b\n"},
                      {"sys/fs/cgroup/a/b/memory.max", "max\n"},
                      {"sys/fs/cgroup/a/b/memory.events", "oom 3\noom_kill 2\n"},
                      {"sys/fs/cgroup/a/memory.max", "104857600\n"},
                      {"sys/fs/cgroup/memory.max", "209715200\n"}});
  EXPECT_THAT(memory_limits(second.root.c_str()), HasSubstr("is 100 MiB (memory.max;"));
  EXPECT_EQ(count_kills_for_memory(second.root.c_str()), 2);

  const Files first(
      {{"proc/self/cgroup", "4:memory:/a\n0::/\n"},
       {"sys/fs/cgroup/memory/a/memory.limit_in_bytes", "52428800\n"},
       {"sys/fs/cgroup/memory/a/memory.oom_control", "oom_kill_disable 0\noom_kill 1\n"},
       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"}});
  EXPECT_THAT(memory_limits(first.root.c_str()), HasSubstr("is 50 MiB (memory.limit_in_bytes;"));
  EXPECT_EQ(count_kills_for_memory(first.root.c_str()), 1);
}

TEST(Limits, AreNamedForTheErrorsThatTheyCause) {
  EXPECT_THAT(limit_behind(EMFILE), HasSubstr("ulimit -n"));
  EXPECT_THAT(limit_behind(ENFILE), HasSubstr("fs.file-max"));
  EXPECT_THAT(limit_behind(EAGAIN), HasSubstr("ulimit -u"));
  EXPECT_EQ(limit_behind(EINVAL), "");
}

}  // namespace
}  // namespace troupe
