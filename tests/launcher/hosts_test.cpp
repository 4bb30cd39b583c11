#include "launcher/hosts.h"

#include "support/errors.h"
#include "support/files.h"

namespace troupe::launcher {
namespace {

using testing::fails_with;
using Hosts = std::vector<Host>;

Hosts hosts_in(const std::string& text) {
  return read_host_file(testing::Files({{"file", text}}).root / "file");
}

TEST(HostFile, ReadsBothDialectsHoweverSaved) {
  for (const char* text : {"a slots=4\nb\nb\n", "a:4\nb:1\nb",
                           "\xef\xbb\xbf# mine\r\n\r\na\tslots=4 # four\r\n b \r\nb\r\n",
                           "a slots = 4 max_slots=8\rb\rb\r"}) {
    EXPECT_EQ(hosts_in(text), (Hosts{{"a", 4}, {"b"}, {"b"}})) << text;
  }
}

TEST(HostFile, TakesTheMaximumIfThereIsNoCount) {
  EXPECT_EQ(hosts_in("[::1] max_slots=4\n[::2]:2 max_slots=4"), (Hosts{{"::1", 4}, {"::2", 2}}));
}

TEST(HostFile, GivesTheNumberOfABadLine) {
  for (const std::string line : {"b slots=four", "b:0", "b:", "b cpus=2", "b slots", "slots=2",
                                 "b,c", "-oProxyCommand", "b:99999999999", ":4", "b:1:2"}) {
    EXPECT_THAT([&] { hosts_in("# first\r\na\r\n\r\n" + line); },
                fails_with(ErrorClass::argument, "line 4 of the host file"))
        << line;
  }
  EXPECT_THAT([] { hosts_in("# none\n"); }, fails_with(ErrorClass::argument, "names no host"));
  EXPECT_THAT([] { read_host_file("/dev/zero"); }, fails_with(ErrorClass::argument, "over 16 MiB"));
}

TEST(HostFile, IsQuotedInOneShortLineIfItIsNotText) {
  EXPECT_THAT(
      [] {
        hosts_in(
            "\x7f"
            "ELF\x1b" +
            std::string(1 << 20, 'a'));
      },
      fails_with(ErrorClass::argument, "\"?ELF?" + std::string(295, 'a') + "...\" is not"));
}

TEST(SlurmNodes, TakeLittleWorkToRefuse) {
  for (const std::string& names :
       {std::string("a,b[1-9999][1-9999][1-9999][1-0]"), std::string("b[1-9999][1-9999][1-9999][]"),
        fmt::format("{:a<65536}[1-999999]", "")}) {
    EXPECT_THAT([&] { read_slurm_nodes(names, "1"); },
                fails_with(ErrorClass::argument, "SLURM_JOB_NODELIST has"));
  }
}

TEST(HostList, TakesAddressesWithColons) {
  EXPECT_EQ(read_host_list("a, fd00::1,[fd00::2]:3"), (Hosts{{"a"}, {"fd00::1"}, {"fd00::2", 3}}));
}

TEST(SlurmNodes, ExpandsRangesAndCounts) {
  EXPECT_EQ(read_slurm_nodes("a[09-10,12],b,r[1-2]n[1]", "2(x3),1,4(x2)"),
            (Hosts{{"a09", 2}, {"a10", 2}, {"a12", 2}, {"b"}, {"r1n1", 4}, {"r2n1", 4}}));
  EXPECT_EQ(read_slurm_nodes("a[1-3]", "2(x2)"), Hosts());
  EXPECT_THAT([] { read_slurm_nodes("a[1-x]", "1"); }, fails_with(ErrorClass::argument, "\"1-x\""));
}

}  // namespace
}  // namespace troupe::launcher
