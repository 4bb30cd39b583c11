#include "launcher/spawn_options.h"

#include <filesystem>

#include "launcher/option_values.h"

namespace troupe::launcher {
namespace {

// Ray reserves alike for all ranks of a job, so these hold for all of its programs.
void read_ray_hints(const SpawnProgram& program, Options& options) {
  RayRequest& ray = options.ray;
  if (const std::string* text = program.hint("cpus_per_rank"))
    ray.cpus_per_rank = read_amount(*text, "the info key \"cpus_per_rank\"");
  if (const std::string* text = program.hint("wait"))
    ray.seconds_to_wait = read_amount(*text, "the info key \"wait\"");
  if (const std::string* text = program.hint("gpus_per_rank"))
    options.job.gpus_per_rank = *text == "0" ? 0 : read_count(*text, "GPUs for each rank");
  if (const std::string* text = program.hint("placement")) {
    ray.spreads =
        choose<bool>("the info key \"placement\"", *text, {{"pack", false}, {"spread", true}});
  }
  if (program.hint("host") != nullptr || program.hint("file") != nullptr)
    options.warnings = {
        "warning: Ray chooses the hosts, so a spawn's info keys for them are ignored"};
}

std::vector<Host> read_host_hints(const SpawnProgram& program) {
  if (const std::string* list = program.hint("host")) return read_host_list(*list);
  if (const std::string* path = program.hint("file")) return read_host_file(*path);
  return {};
}

// A Ray node that lacks the driver's folder runs its ranks in another, where the program is not.
std::string folder_on_ray(const SpawnProgram& program, const Program& spawner) {
  std::error_code missing;
  const auto has_program = [&](const std::filesystem::path& folder) {
    return exists(folder / program.command.front(), missing);
  };
  const bool is_elsewhere = program.hint("wdir") == nullptr && !spawner.folder.empty() &&
                            !has_program(program.folder) && has_program(spawner.folder);
  return is_elsewhere ? spawner.folder : program.folder;
}

// Each job writes a file of its own.
void rename_trace(Environment& environment, int number) {
  std::filesystem::path path = value_in(environment, "TROUPE_TRACE");
  if (path.empty()) return;
  const std::string extension = path.extension();
  environment["TROUPE_TRACE"] = path.replace_extension(fmt::format(".{}{}", number, extension));
}

}  // namespace

Options options_for_spawn(const Options& parent, const Program& spawner,
                          const std::vector<SpawnProgram>& programs, int number) {
  Options options{.job = {.identity = random_number(),
                          .environment = parent.job.environment,
                          .binding = {.is_off = true},  // The parents have shared out the cores.
                          .gpus_per_rank = parent.job.is_on_ray ? parent.job.gpus_per_rank : 0,
                          .has_mpich_abi = parent.job.has_mpich_abi,
                          .is_on_ray = parent.job.is_on_ray,
                          .is_tolerant = parent.job.is_tolerant,
                          .is_spawned = true},
                  .ray = parent.ray};
  Environment inherited = spawner.settings;
  if (const std::string_view trace = value_in(parent.job.environment, "TROUPE_TRACE");
      !trace.empty())
    inherited.try_emplace("TROUPE_TRACE", trace);
  rename_trace(inherited, number);
  for (const SpawnProgram& each : programs) {
    Program& program =
        options.job.programs.emplace_back(Program{each.command, each.folder, each.variables});
    ProgramRequest& request = options.mapping.program_requests.emplace_back(
        ProgramRequest{.rank_count = each.counts.front(), .choices = each.counts});
    if (options.job.is_on_ray) {
      read_ray_hints(each, options);
      program.folder = folder_on_ray(each, spawner);
    } else {
      request.hosts = read_host_hints(each);
    }
    program.settings["PWD"] = program.folder;
    program.settings.insert(inherited.begin(), inherited.end());
  }
  if (options.job.is_on_ray) adapt_to_ray(options.ray, options.job, options.mapping);
  return options;
}

void place_children(Mapping& mapping, const Slots& slots, Slots::Load load) {
  int room = slots.count_free(load);
  for (ProgramRequest& request : mapping.program_requests) {
    if (request.hosts.empty()) continue;
    request.choices.clear();  // Whoever names hosts has found room on them.
    room += request.rank_count;
  }
  fit(mapping, room);
  for (ProgramRequest& request : mapping.program_requests) {
    if (request.hosts.empty()) request.hosts = slots.take(request.rank_count, load);
  }
}

}  // namespace troupe::launcher
