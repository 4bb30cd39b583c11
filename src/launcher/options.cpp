// Job scripts spell long options with one dash or two, give some of them two values, and repeat
// them around a colon. No option library reads that, so here is a table.
#include "launcher/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <span>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "launcher/allocation.h"
#include "launcher/environment.h"
#include "launcher/option_values.h"

namespace troupe::launcher {
namespace {

class Parser {
 public:
  explicit Parser(std::span<const std::string> words) : words_(words) {}

  Options parse() {
    do {
      job_.programs.emplace_back();
      mapping_.program_requests.emplace_back();
      const auto before = std::pair(job_.binding, mapping_.alternates_hosts);
      while (!words_.empty() && words_.front().starts_with('-') && read_option()) {
        if (!options_.answer.empty()) return options_;
      }
      if (job_.programs.size() > 1 && before != std::pair(job_.binding, mapping_.alternates_hosts))
        fail(ErrorClass::argument,
             "--map-by and --bind-to hold for the whole job; give them before the first program");
    } while (read_command());
    fill_in_defaults();
    return options_;
  }

 private:
  struct Option {
    std::string_view spellings;  // Each works with one dash or two.
    std::string_view values;
    std::string_view help;  // Empty if it is not for users.
    std::function<void()> read;
  };

  std::vector<Option> table() {
    return {
        {"-n -np -c", "RANKS", "How many ranks to start; by default, one for each slot",
         [this] { program_request().rank_count = read_count(value(), "ranks"); }},
        {"-H -host -hosts", "HOST[:SLOTS],...",
         "Where to run; by default, the batch job's hosts or this host",
         [this] { add_hosts(listed_hosts_, read_host_list(value())); }},
        {"-f -hostfile -machinefile", "FILE",
         "The same, with HOST, HOST:SLOTS or HOST slots=SLOTS on each line",
         [this] { add_hosts(filed_hosts_, read_host_file(value())); }},
        {"-N -ppn -npernode -perhost", "RANKS", "This many on each host, whatever its slots",
         [this] { program_request().density = {read_count(value(), "ranks on each host")}; }},
        {"--map-by", "HOW[:PE=CORES]",
         "Fill by slot, core, numa, socket or node, or ppr:RANKS:node|socket|numa|core",
         [this] { read_mapping(value(), mapping_, job_.binding); }},
        {"--bind-to", "WHAT",
         "none, hwthread, core, l3cache, numa or socket; by default, an equal share",
         [this] { read_binding(value(), job_.binding); }},
        {"--gpus-per-rank", "GPUS", "Give each rank this many GPUs of its own, and CPUs near them",
         [this] { job_.gpus_per_rank = read_count(value(), "GPUs for each rank"); }},
        {"--ray", "", "Run on the Ray cluster at RAY_ADDRESS, or the one that this host is in",
         [this] { job_.is_on_ray = true; }},
        {"--cpus-per-rank", "CPUS", "With --ray: reserve this many for each rank; by default, 1",
         [this] { ray_.cpus_per_rank = read_amount(value(), "--cpus-per-rank"); }},
        {"--placement", "pack|spread", "With --ray: use few nodes, as by default, or many",
         [this] {
           ray_.spreads = choose<bool>("--placement", value(), {{"pack", false}, {"spread", true}});
         }},
        {"--wait", "SECONDS", "With --ray: how long to wait for the cluster to free up or grow",
         [this] { ray_.seconds_to_wait = read_amount(value(), "--wait"); }},
        {"--ray-broker", "SOCKET", "", [this] { read_broker(value()); }},
        {"--timeout", "SECONDS", "After this long, print who waits for whom and end the job",
         [this] { read_time_limit(value(), "--timeout"); }},
        {"--with-ft", "ulfm|no", "With ulfm, keep the job alive when a rank dies",
         [this] {
           job_.is_tolerant =
               choose<bool>("--with-ft", value(), {{"ulfm", true}, {"mpi", true}, {"no", false}});
         }},
        {"--report-bindings", "", "Print the CPUs of each rank",
         [this] { job_.reports_bindings = true; }},
        {"-x", "NAME[=VALUE]", "Set a variable; before the first program, for all of them",
         [this] { read_export(); }},
        {"-env", "NAME VALUE", "Set a variable for this program",
         [this] { read_variable(program().settings); }},
        {"-genv", "NAME VALUE", "Set a variable for all programs",
         [this] { read_variable(settings_for_all_); }},
        {"-wdir -wd", "FOLDER", "Where to run this program, and later ones",
         [this] { program().folder = value(); }},
        {"--tag-output", "", "Begin each line with [JOB,RANK]<STREAM>:",
         [this] { options_.tag = OutputForwarder::Tag::rank_and_stream; }},
        {"-l -prepend-rank", "", "Begin each line with [RANK]",
         [this] { options_.tag = OutputForwarder::Tag::rank; }},
        {"--abi", "standard|mpich",
         "The ABI that the programs were built for; Intel MPI has MPICH's",
         [this] {
           job_.has_mpich_abi =
               choose<bool>("--abi", value(), {{"standard", false}, {"mpich", true}});
         }},
        {"--oversubscribe --allow-run-as-root -envall -genvall", "", "Accepted, and never needed",
         [] {}},
        {"--mca --gmca --prtemca --pmixmca", "NAME VALUE",
         "Open MPI's settings: ignored, with a warning",
         [this] {
           ignored_.push_back(value());
           value();
         }},
        {"-V --version", "", "Print the version",
         [this] { options_.answer = "mpirun (Troupe) " TROUPE_VERSION "\n"; }},
        {"-h --help", "", "Print this", [this] { options_.answer = help(); }}};
  }

  std::string help() {
    std::string text =
        "Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM "
        "[ARGUMENT...]]...\n\n";
    for (const Option& option : table()) {
      if (option.help.empty()) continue;
      text += fmt::format("  {}{}{}\n      {}\n", fmt::join(split(option.spellings, " "), ", "),
                          option.values.empty() ? "" : " ", option.values, option.help);
    }
    return text +
           "\nMPIEXEC_TIMEOUT is the default for --timeout. SIGUSR1 prints who waits for whom.\n";
  }

  // Returns false after "--", which ends the options.
  bool read_option() {
    option_ = take();
    if (option_ == "--") return false;
    if (const std::size_t equals = option_.find('='); equals != std::string::npos) {
      attached_value_ = option_.substr(equals + 1);
      option_.resize(equals);
    }
    const auto bare = [](std::string_view word) {
      return word.substr(word.starts_with("--") ? 2 : 1);
    };
    for (const Option& option : table()) {
      if (std::ranges::count(split(option.spellings, " "), bare(option_), bare) == 0) continue;
      values_ = option.values;
      option.read();
      if (attached_value_) fail(ErrorClass::argument, "{} takes no value", option_);
      return true;
    }
    fail(ErrorClass::argument, "{} is not an option", option_);
  }

  // Returns whether another program follows.
  bool read_command() {
    // From Python there is one program, and a colon is an argument like any other.
    while (!words_.empty() && (words_.front() != ":" || ray_.broker))
      program().command.push_back(take());
    if (program().command.empty()) fail(ErrorClass::argument, "there is no program to run");
    // Scripts give a list as well as a file in order to use only some of its hosts.
    program_request().hosts = listed_hosts_.empty() ? filed_hosts_ : listed_hosts_;
    listed_hosts_ = filed_hosts_ = {};
    return !words_.empty() && take() == ":";
  }

  std::string value() {
    if (attached_value_) return *std::exchange(attached_value_, {});
    if (words_.empty()) fail(ErrorClass::argument, "{} must be followed by {}", option_, values_);
    return take();
  }

  const std::string& take() { return std::exchange(words_, words_.subspan(1)).front(); }
  Program& program() { return job_.programs.back(); }
  ProgramRequest& program_request() { return mapping_.program_requests.back(); }

  static void add_hosts(std::vector<Host>& hosts, const std::vector<Host>& more) {
    hosts.insert(hosts.end(), more.begin(), more.end());
  }

  std::string variable() {
    std::string entry = value();
    if (entry.empty() || entry.starts_with('='))
      fail(ErrorClass::argument, "{} \"{}\" names no variable", option_, entry);
    return entry;
  }

  void read_export() {
    const std::string entry = variable();
    if (entry.find('=') == std::string::npos) exported_names_.push_back(entry);
    set_entry(job_.programs.size() == 1 ? settings_for_all_ : program().settings, entry);
  }

  void read_time_limit(std::string_view text, std::string_view source) {
    const std::optional<int> seconds = text == "-1" ? 0 : to_whole_number(text);
    if (!seconds)
      fail(ErrorClass::argument, "{} is \"{}\", but must be a whole number of seconds", source,
           text);
    options_.time_limit =
        *seconds > 0 ? std::optional(std::chrono::seconds(*seconds)) : std::nullopt;
    options_.time_limit_source = source;
  }

  void read_broker(std::string_view text) {
    ray_.broker = to_whole_number(text);
    if (!ray_.broker) fail(ErrorClass::argument, "{} \"{}\" is no descriptor", option_, text);
  }

  void read_variable(Environment& settings) {
    const std::string entry = variable();
    set_entry(settings, entry.find('=') == std::string::npos ? entry + "=" + value() : entry);
  }

  void fill_in_hosts() {
    if (ray_ != RayRequest())
      fail(ErrorClass::argument, "--cpus-per-rank, --placement and --wait need --ray");
    std::vector<Host>& hosts = mapping_.program_requests.front().hosts;
    if (hosts.empty()) hosts = read_allocation(job_.environment);
    if (hosts.empty()) {
      hosts = {{"localhost"}};
      if (mapping_.program_requests.size() == 1 && program_request().density.ranks == 0)
        program_request().density = {1, Unit::core};
    }
  }

  void fill_in_defaults() {
    job_.identity = random_number();
    job_.environment = own_environment();
    // The whole environment is passed on anyway, but for some names a host's own value would win.
    for (const std::string& name : exported_names_) {
      if (job_.environment.contains(name))
        settings_for_all_.try_emplace(name, job_.environment[name]);
    }
    std::error_code deleted;
    const std::filesystem::path own_folder = std::filesystem::current_path(deleted);
    std::optional<std::filesystem::path> given;
    for (Program& each : job_.programs) {
      if (!each.folder.empty()) given = (own_folder / each.folder).lexically_normal();
      if (given && given != own_folder) each.settings.try_emplace("PWD", *given);
      each.folder = given.value_or(own_folder);
      each.settings.insert(settings_for_all_.begin(), settings_for_all_.end());
    }

    job_.is_on_ray ? adapt_to_ray(ray_, job_, mapping_) : fill_in_hosts();

    const std::string_view limit = trimmed(environment_value("MPIEXEC_TIMEOUT"));
    if (!limit.empty() && options_.time_limit_source.empty())
      read_time_limit(limit, "MPIEXEC_TIMEOUT");
    if (!ignored_.empty()) {
      options_.warnings.push_back(
          fmt::format("warning: --mca is for Open MPI, and is ignored ({}); troupe-info lists "
                      "Troupe's settings",
                      fmt::join(ignored_, ", ")));
    }
  }

  std::span<const std::string> words_;
  std::string option_;       // The one being read.
  std::string_view values_;  // What it takes.
  std::optional<std::string> attached_value_;

  Options options_;
  Job& job_ = options_.job;
  Mapping& mapping_ = options_.mapping;
  RayRequest& ray_ = options_.ray;
  std::vector<Host> listed_hosts_;
  std::vector<Host> filed_hosts_;
  Environment settings_for_all_;
  std::vector<std::string> exported_names_;
  std::vector<std::string> ignored_;
};

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  return Parser(arguments).parse();
}

Options options_for_serving(const std::string& value) {
  Options options{.job = {.environment = own_environment(), .is_on_ray = value == "--ray"}};
  options.served_slots = options.job.is_on_ray ? 1 : read_count(value, "slots");
  return options;
}

}  // namespace troupe::launcher
