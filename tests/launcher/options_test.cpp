#include "launcher/options.h"

#include "base/text.h"
#include "support/errors.h"

namespace troupe::launcher {
namespace {

Options parse(std::string_view line) { return parse_options(split(line, " ")); }

// The host of each rank, where `a` has two packages of two cores and the others have one core.
std::string hosts_for(std::string_view line) {
  const Assignment assignment =
      assign_ranks(parse(line).mapping, {{"a", {4, 2, 4, 1}}, {"alias", {4, 2, 4, 1}}});
  std::string hosts;
  for (const RankLocation& location : assignment.locations)
    hosts += assignment.nodes[static_cast<std::size_t>(location.node)];
  return hosts;
}

TEST(Options, FillSlotsInOrderAndStartAgain) {
  EXPECT_EQ(hosts_for("-H a,b:3 x"), "abbb");
  EXPECT_EQ(hosts_for("-host a,b,a x"), "aba");
  EXPECT_EQ(hosts_for("--hosts=a:2,b -np 5 x"), "aabaa");
  EXPECT_EQ(hosts_for("-H a:4,b:4 -n 2 x"), "aa");
  EXPECT_EQ(hosts_for("-H alias,b,a x"), "aba");
}

TEST(Options, MapAsAsked) {
  EXPECT_EQ(hosts_for("-H a:3,b:2 --map-by node x"), "ababa");
  EXPECT_EQ(hosts_for("-H a:9,b,a -N 2 x"), "aabb");
  EXPECT_EQ(hosts_for("-H a,b -ppn 2 -n 3 x"), "aab");
  EXPECT_EQ(hosts_for("-H a,b --map-by ppr:3:node x"), "aaabbb");
  EXPECT_EQ(hosts_for("-H a,b --map-by ppr:1:socket x"), "aab");
  EXPECT_EQ(hosts_for("-H a,b --map-by ppr:1:core x"), "aaaab");
  EXPECT_EQ(hosts_for("-H a,b --map-by ppr:1:numa x"), "aaaab");
  EXPECT_EQ(parse("--map-by socket:PE=4 x").job.binding.cores_each, 4);
}

TEST(Options, LetProgramsShareHostsOrHaveTheirOwn) {
  EXPECT_EQ(hosts_for("-H a:2,b:2 -n 1 x : -n 3 y"), "aabb");
  EXPECT_EQ(hosts_for("-H a:2 x : -H b:3 y"), "aabbb");
  EXPECT_EQ(hosts_for("-H a -N 2 x : -H b -N 1 y"), "aab");
  EXPECT_EQ(hosts_for("-H a,b -N 2 x : -N 1 y"), "aabbab");
  EXPECT_EQ(hosts_for("-H a,b -ppn 2 -n 1 x : -n 2 y"), "aab");
}

TEST(Options, SetVariablesForOneProgramOrAll) {
  const Job job = parse("-x A=1=2 -env B 2 x -n 3 : -genv C 3 -x D=4 y").job;
  EXPECT_EQ(job.programs[0].command, (std::vector<std::string>{"x", "-n", "3"}));
  EXPECT_EQ(job.programs[0].settings, (Environment{{"A", "1=2"}, {"B", "2"}, {"C", "3"}}));
  EXPECT_EQ(job.programs[1].settings, (Environment{{"A", "1=2"}, {"C", "3"}, {"D", "4"}}));
}

TEST(Options, NameWhatIsWrong) {
  for (const auto& mistake : std::map<std::string, std::string>{
           {"--map-by board x", "\"board\", but must be one of slot, core"},
           {"--map-by ppr:2 x", "the end of --map-by ppr"},
           {"--map-by node:span x", "not \"span\""},
           {"--bind-to all x", "--bind-to is \"all\""},
           {"-H a:0 x", "slots is \"0\""},
           {"-H a:4096,b x", "at most 4096 ranks"},
           {"-l=1 x", "-l takes no value"},
           {"-genv A", "-genv must be followed by NAME VALUE"},
           {"--bind-to core x : --bind-to none y", "hold for the whole job"},
           {"x : -n 2", "no program"}}) {
    EXPECT_THAT([&] { hosts_for(mistake.first); },
                testing::fails_with(ErrorClass::argument, mistake.second));
  }
}

}  // namespace
}  // namespace troupe::launcher
