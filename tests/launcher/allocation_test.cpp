#include "launcher/allocation.h"

#include "support/errors.h"
#include "support/files.h"

namespace troupe::launcher {
namespace {

std::vector<Host> allocation_in(const std::string& variable, const std::string& text,
                                Environment more = {}) {
  const testing::Files files({{"file", text}});
  more[variable] = files.root / "file";
  return read_allocation(more);
}

TEST(Allocation, IsReadInEachSourcesFormat) {
  const std::vector<Host> repeated{{"a"}, {"a"}, {"b"}};
  const std::vector<Host> counted{{"a", 2}, {"b", 1}};
  EXPECT_EQ(allocation_in("PBS_NODEFILE", "a\na\nb\n"), repeated);
  EXPECT_EQ(allocation_in("LSB_DJOB_HOSTFILE", "a\r\na\r\nb\r\n"), repeated);
  EXPECT_EQ(read_allocation({{"LSB_HOSTS", "a a b"}}), repeated);
  EXPECT_EQ(read_allocation({{"LSB_MCPU_HOSTS", "a 2 b 1 "}}), counted);
  for (const char* text : {"a 2 all.q@a UNDEFINED\nb 1 all.q@b 0,1:0,2\n",
                           "\xef\xbb\xbf# mine\r\na\t2 all.q@a <NULL> \r\n\r\nb 1"})
    EXPECT_EQ(allocation_in("PE_HOSTFILE", text), counted) << text;
  for (const char* name : {"HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"})
    EXPECT_EQ(allocation_in(name, "a:2 ifhn=a-ib\nb\n"), counted) << name;
  for (const char* name : {"OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"})
    EXPECT_EQ(allocation_in(name, "a slots=2\nb cpu=1\n"), counted) << name;
  EXPECT_EQ(allocation_in("HYDRA_HOST_FILE", "a:2 user=me"), (std::vector<Host>{{"me@a", 2}}));
}

TEST(Allocation, TakesMissingSlotsFromTheOperatorsVariables) {
  const std::vector<Host> expected{{"a", 4}, {"b", 2}};
  EXPECT_EQ(allocation_in("I_MPI_HYDRA_HOST_FILE", "a\nb:2", {{"I_MPI_PERHOST", "4"}}), expected);
  EXPECT_EQ(allocation_in("OMPI_MCA_orte_default_hostfile", "a\nb slots=2",
                          {{"OMPI_MCA_orte_set_default_slots", "4"}}),
            expected);
}

TEST(Allocation, ComesFromTheFirstSourceThatNamesAHost) {
  const Environment batch{{"LSB_MCPU_HOSTS", "batch 1"}};
  EXPECT_EQ(allocation_in("HYDRA_HOST_FILE", "own", batch).at(0).name, "own");
  EXPECT_TRUE(allocation_in("OMPI_MCA_orte_default_hostfile", "# none\n").empty());
  EXPECT_EQ(allocation_in("OMPI_MCA_orte_default_hostfile", "own", batch).at(0).name, "batch");
  const Environment slurm{{"SLURM_JOB_NODELIST", "slurm"}, {"SLURM_TASKS_PER_NODE", "1"}};
  EXPECT_EQ(allocation_in("PBS_NODEFILE", "pbs", slurm).at(0).name, "slurm");
  EXPECT_TRUE(
      read_allocation({{"PBS_NODEFILE", ""}, {"OMPI_MCA_orte_default_hostfile", "none"}}).empty());
}

TEST(Allocation, NamesTheVariableThatIsWrong) {
  for (const auto& wrong : Environment{{"PBS_NODEFILE", "/absent"},
                                       {"HYDRA_HOST_FILE", "/dev/null"},
                                       {"LSB_MCPU_HOSTS", "a 2 b"},
                                       {"LSB_HOSTS", "a -oProxyCommand"}}) {
    EXPECT_THAT([&] { read_allocation({wrong}); },
                testing::fails_with(ErrorClass::argument, "hosts from " + wrong.first));
  }
  EXPECT_THAT([] { allocation_in("PE_HOSTFILE", "a 1 q\nb q\n"); },
              testing::fails_with(ErrorClass::argument, "line 2"));
}

}  // namespace
}  // namespace troupe::launcher
