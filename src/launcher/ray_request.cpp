#include "launcher/ray_request.h"

#include "base/error.h"

namespace troupe::launcher {

void adapt_to_ray(RayRequest& request, Job& job, const Mapping& mapping) {
  int rank_count = 0;
  for (const ProgramRequest& program_request : mapping.program_requests) {
    if (!program_request.hosts.empty() || program_request.density.ranks > 0) {
      fail(ErrorClass::argument,
           "with --ray the cluster chooses the hosts; in place of -H, -f, -N or --map-by ppr, give "
           "-n and --placement");
    }
    if (program_request.rank_count == 0)
      fail(ErrorClass::argument, "--ray needs -n before each program");
    rank_count += program_request.rank_count;
  }
  if (rank_count > Job::most_ranks) {
    fail(ErrorClass::argument, "mpirun starts at most {} ranks; ask for fewer with -n",
         Job::most_ranks);
  }
  if (!request.cpus_per_rank) request.cpus_per_rank = mapping.cores_per_rank;
  if (!request.spreads) request.spreads = mapping.alternates_hosts;
  // Ray counts CPUs but does not say which are ours, and other jobs share the node.
  if (job.binding == Binding()) job.binding.is_off = true;
}

std::vector<RankLocation> locate_ranks(const Mapping& mapping, std::vector<int> slots) {
  std::vector<RankLocation> locations;
  std::size_t node = 0;
  for (int program = 0; const ProgramRequest& program_request : mapping.program_requests) {
    for (int count = 0; count < program_request.rank_count; ++count) {
      while (slots[node] == 0) node = (node + 1) % slots.size();
      --slots[node];
      locations.push_back({static_cast<int>(node), program});
      if (mapping.alternates_hosts) node = (node + 1) % slots.size();
    }
    ++program;
  }
  return locations;
}

}  // namespace troupe::launcher
