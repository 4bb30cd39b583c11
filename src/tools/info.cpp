// troupe-info: what this installation is, and what it finds on this machine.
#include <fmt/format.h>
#include <hwloc.h>
#include <hwy/highway.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/settings.h"
#include "collectives/catalogue.h"
#include "collectives/forced.h"
#include "data/kernels.h"
#include "device/devices.h"
#include "pmix/client.h"
#include "rendezvous/catalogue.h"
#include "tools/check.h"
#include "topology/topology.h"
#include "transport/shm/handshake.h"
#include "transport/shm/mapping.h"
#include "transport/shm/waking.h"
#include "transport/ucx/tcp_settings.h"
#include "transport/ucx/worker.h"

namespace troupe {
namespace {

void print_row(std::string_view label, std::string_view text) {
  fmt::print("  {:<16}{}\n", label, text);
}

void print_versions() {
  fmt::print("Versions\n");
  print_row("Troupe", TROUPE_VERSION);
  print_row("MPI", "5.0, standard ABI 1.0");
  print_row("PMIx", pmix::library_version());
  print_row("hwloc", HWLOC_VERSION);
  print_row("Highway", fmt::format("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH));
}

void print_topology() {
  fmt::print("\nTopology of {}\n", host_name());
  print_row("hardware", fmt::format("{}", fmt::join(Topology::discover().describe(), ", ")));
  print_row("usable CPUs", to_text(allowed_cpus()));
  const std::optional<int> quota = cpu_quota();
  print_row("CPU quota", quota ? std::to_string(*quota) : "none");
  print_row("vectors", usable_vector_kernels().front().name);
}

std::string try_shared_memory() {
  shm::map<std::byte>(shm::create_memory("troupe-info", 1));
  shm::listen_as(random_number());
  return shm::register_for_membarrier() ? "available"
                                        : "available; membarrier is refused, so each send fences";
}

std::string try_tcp() {
  const Settings settings = read_settings(environ);
  if (settings.always_ucx) return "left to UCX, because TROUPE_ALWAYS_UCX is set";
  const tcp::Options options =
      ucx::configured_tcp_options(ucx::Library::load(), ucx::Devices::find({}, false).interfaces);
  if (options.interfaces.empty()) return "ruled out by UCX_TLS or UCX_NET_DEVICES";
  const std::string congestion_control = tcp::choose_congestion_control(settings.tcp_congestion);
  return fmt::format("available, at {}, with {} congestion control", describe(options.interfaces),
                     congestion_control.empty() ? "the host's" : congestion_control);
}

std::string try_ucx() {
  const ucx::Worker worker(
      {ucx::Devices::find(Topology::discover().nearest_network_cards(allowed_cpus()), false)});
  const std::string& reason = worker.why_not_verbs();
  return fmt::format("available, version {}, with {}{}{}",
                     worker.library().ucp_get_version_string(), fmt::join(worker.resources(), ", "),
                     reason.empty() ? "" : "; an active verbs port is not used, because ", reason);
}

void print_attempt(std::string_view name, const std::function<std::string()>& attempt) {
  try {
    print_row(name, attempt());
  } catch (const Error& error) {
    print_row(name, fmt::format("not available: {}", error.what()));
  }
}

void print_devices() {
  fmt::print("\nDevices\n");
  device::Devices devices;
  print_attempt("CUDA driver", [&] {
    const int version = devices.driver().version();
    return fmt::format("available, for CUDA {}.{}", version / 1000, version % 1000 / 10);
  });
  print_attempt("NCCL", [&] {
    const int version = devices.nccl().version();
    return fmt::format("available, version {}.{}.{}", version / 10000, version / 100 % 100,
                       version % 100);
  });
  print_attempt("GPUs", [&] {
    const std::vector<device::GpuFacts> gpus = devices.driver().list_gpus();
    const Topology topology = Topology::discover_with_devices();
    std::string text = std::to_string(gpus.size());
    for (int ordinal = 0; const device::GpuFacts& gpu : gpus) {
      const CpuSet cpus = topology.cpus_near(gpu.bus_address);
      const std::vector<std::string> cards = topology.nearest_network_cards(cpus);
      text +=
          fmt::format("\n    {}: {} at {}, near CPUs {}{}{}", ordinal++, gpu.name, gpu.bus_address,
                      to_text(cpus), cards.empty() ? "" : " and ", fmt::join(cards, ", "));
    }
    return text;
  });
}

void print_settings() {
  fmt::print("\nSettings\n");
  for (const Setting& setting : all_settings()) {
    const char* value = std::getenv(std::string(setting.name).c_str());
    fmt::print("  {} (default {}{}{})\n      {}\n", setting.name, setting.default_value,
               value ? "; set to " : "", value ? value : "", setting.help);
  }
}

// All of docs/algorithms.md. Each layer supplies its own sections.
void print_algorithms() {
  fmt::print(
      "# Algorithms and protocols\n\n`troupe-info --algorithms` prints this page from the code. "
      "`TROUPE_EXPLAIN=1` shows the choices that a program makes.\n");
  for (const std::string& sections :
       {rendezvous::protocol_catalogue(), collectives::algorithm_catalogue()})
    fmt::print("\n{}", sections);
}

int run(int argc, char** argv) {
  CLI::App options(
      "Shows Troupe's versions, this machine's topology and transports, and every setting.",
      "troupe-info");
  options.set_version_flag("--version", "Troupe " TROUPE_VERSION);
  const CLI::Option* check = options.add_flag("--check")->description(
      "Under a launcher: measure the way between every two nodes, and mark outliers");
  const CLI::Option* algorithms =
      options.add_flag("--algorithms")
          ->description("Print, as Markdown, what each algorithm costs and when it is chosen");
  CLI11_PARSE(options, argc, argv);
  if (*algorithms) {
    print_algorithms();
    return 0;
  }
  if (*check) {
    tools::check_cluster();
    return 0;
  }

  print_versions();
  print_topology();
  fmt::print("\nTransports\n");
  print_attempt("shared memory", try_shared_memory);
  print_attempt("TCP", try_tcp);
  print_attempt("UCX", try_ucx);
  print_devices();
  print_settings();
  std::fflush(stdout);
  for (const std::string& warning : unknown_setting_warnings(environ)) log_line(warning);
  const collectives::ForcedAlgorithms checked(read_settings(environ).algorithms);
  return 0;
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) {
  try {
    return troupe::run(argc, argv);
  } catch (const std::exception& error) {
    troupe::log_line(error.what());
    return 1;
  }
}
