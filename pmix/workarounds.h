// Every fault of one version of PMIx, or of a launcher's PMIx server, that Troupe works round. Each
// entry names the version in which it was seen, and applies to all versions.
#pragma once

#include <pmix.h>

#include <array>
#include <string_view>

namespace troupe::pmix::workarounds {

// PMIx 4.2 crashes as it starts if it finds no home folder, in HOME or in the list of users.
inline constexpr const char* stand_in_for_home = "/nonexistent";

// PMIx 4.2 gives a look-up that has no time-out one of 2 s, so "for ever" has to be a number.
inline constexpr int seconds_for_ever = 365 * 24 * 3600;

// PMIx 4.2 does not report that it is out of resources as it starts. A client exits without a
// message, and a server runs without its listening thread. So each first checks for this much room.
inline constexpr int descriptors_to_start = 8;
inline constexpr std::size_t bytes_to_start_client = 1 << 20;
inline constexpr std::size_t bytes_to_start_server = 24 << 20;

// Slurm 22.05 gives PMIX_APPNUM as an int, where the standard has an unsigned one.
inline constexpr std::array<pmix_data_type_t, 2> program_number_types{PMIX_UINT32, PMIX_INT};

// Under Slurm 22.05, a fence that collects no data waits only for the ranks of its own node.
constexpr bool every_fence_must_collect(std::string_view job) { return job.starts_with("slurm."); }

}  // namespace troupe::pmix::workarounds
