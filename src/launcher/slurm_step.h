// The Slurm step that carries an agent to a node of our allocation.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/environment.h"
#include "launcher/hosts.h"

namespace troupe::launcher {

// The GPUs and other generic resources that a job has on each node, as srun's --gres takes them.
using ResourcesByNode = std::map<std::string, std::string>;
// Asks scontrol about our job. Empty if it cannot say.
ResourcesByNode ask_for_resources();
// From the output of `scontrol --details show job`.
ResourcesByNode read_resources(std::string_view details, std::string_view job);

// The srun command, up to the program. The step is one task with all of the job's resources on the
// node, which the agent then divides among the ranks.
std::vector<std::string> srun_command(const Host& node, const ResourcesByNode& resources);

// What srun may see of the head's environment.
Environment environment_for_srun(Environment environment);

// Whether Slurm gives this variable a value for each node.
bool is_set_for_each_slurm_node(std::string_view name, const Environment& head);

}  // namespace troupe::launcher
