#include "launcher/slurm_step.h"

#include <gtest/gtest.h>

namespace troupe::launcher {
namespace {

TEST(SlurmStep, FindsEachNodesResourcesInItsOwnJob) {
  constexpr std::string_view details = R"(JobId=7 ArrayJobId=7 JobName=a
   NumNodes=4 NumCPUs=16
     Nodes=a[1-2] CPU_IDs=0-3 Mem=4 GRES=gpu:a100:2(IDX:0,3),disk(CNT:5)
     Nodes=b CPU_IDs=0-3 Mem=4 GRES=gpu:0(IDX:)
     Nodes=c CPU_IDs=0-3 Mem=4 GRES=

JobId=70 ArrayJobId=7 JobName=a
     Nodes=b CPU_IDs=4-7 Mem=4 GRES=gpu:4(IDX:0-3)
)";
  EXPECT_EQ(
      read_resources(details, "7"),
      (ResourcesByNode{
          {"a1", "gpu:a100:2,disk:5"}, {"a2", "gpu:a100:2,disk:5"}, {"b", "none"}, {"c", "none"}}));
}

}  // namespace
}  // namespace troupe::launcher
