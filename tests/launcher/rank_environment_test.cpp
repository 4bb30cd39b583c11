#include "launcher/rank_environment.h"

#include <gtest/gtest.h>

namespace troupe::launcher {
namespace {

TEST(RankEnvironment, IsTheNodesOnRayButForTheJobsSettings) {
  Job job{.environment = {{"PATH", "head"},
                          {"UCX_TLS", "head"},
                          {"CUDA_VISIBLE_DEVICES", "head"},
                          {"PYTHONUNBUFFERED", ""},
                          {"MORE", "head"}}};
  const Program program{.settings = {{"GIVEN", "given"}}};
  const Environment own{
      {"PATH", "node"}, {"UCX_TLS", "node"}, {"UCX_NET_DEVICES", "node"}, {"GIVEN", "node"}};
  Environment elsewhere = job.environment;
  elsewhere["GIVEN"] = "given";
  EXPECT_EQ(environment_for_ranks(job, program, own), elsewhere);
  job.is_on_ray = true;
  EXPECT_EQ(environment_for_ranks(job, program, own), (Environment{{"PATH", "node"},
                                                                   {"UCX_TLS", "head"},
                                                                   {"UCX_NET_DEVICES", "node"},
                                                                   {"PYTHONUNBUFFERED", ""},
                                                                   {"MORE", "head"},
                                                                   {"GIVEN", "given"}}));
}

TEST(RankEnvironment, IsNotThatOfALoginWhichSlurmHasAdopted) {
  const Job job{.environment = {{"PATH", "head"}}};
  Environment own{{"PATH", "node"}, {"SLURM_JOB_ID", "7"}};
  EXPECT_EQ(environment_for_ranks(job, {}, own).at("PATH"), "head");
  own["SLURMD_NODENAME"] = "b";
  EXPECT_EQ(environment_for_ranks(job, {}, own).at("PATH"), "node");
}

}  // namespace
}  // namespace troupe::launcher
