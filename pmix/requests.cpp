#include "pmix/requests.h"

#include <list>

#include "bootstrap/bootstrap.h"
#include "pmix/values.h"

namespace troupe::pmix {
namespace {

// As PMIx takes a list of words.
struct Words {
  explicit Words(std::vector<std::string> given) : words(std::move(given)) {
    for (std::string& word : words) pointers.push_back(word.data());
    pointers.push_back(nullptr);
  }
  std::vector<std::string> words;
  std::vector<char*> pointers;
};

LauncherAnswer spawn_through_server(const LauncherRequest& request) {
  LauncherAnswer answer;
  std::list<Words> lists;
  std::list<InfoList> options;
  std::vector<pmix_app_t> programs;
  for (const SpawnProgram& program : request.programs) {
    std::vector<std::string> entries;
    entries.reserve(program.variables.size());
    for (const auto& [name, value] : program.variables)
      entries.push_back(fmt::format("{}={}", name, value));
    InfoList& own = options.emplace_back();
    if (const std::string* host = program.hint("host"))
      own.add(PMIX_HOST, host->c_str(), PMIX_STRING);
    if (const std::string* file = program.hint("file"))
      own.add(PMIX_HOSTFILE, file->c_str(), PMIX_STRING);
    programs.push_back({.cmd = const_cast<char*>(program.command.front().c_str()),
                        .argv = lists.emplace_back(program.command).pointers.data(),
                        .env = lists.emplace_back(std::move(entries)).pointers.data(),
                        .cwd = const_cast<char*>(program.folder.c_str()),
                        .maxprocs = answer.counts.emplace_back(program.counts.front()),
                        .info = own.data(),
                        .ninfo = own.size()});
  }
  pmix_nspace_t job{};
  const pmix_status_t status = PMIx_Spawn(nullptr, 0, programs.data(), programs.size(), job);
  if (status == PMIX_SUCCESS) return answer;
  return Bootstrap::refuse(request, fmt::format("PMIx_Spawn says {}", PMIx_Error_string(status)));
}

LauncherAnswer keep_name_at_server(const LauncherRequest& request) {
  using enum LauncherRequest::Kind;
  // A key has at most 511 letters.
  Words key({fmt::format("troupe.name.{:016x}", std::hash<std::string>()(request.service))});
  pmix_pdata_t found = question_about(key.words.front());
  pmix_status_t status = PMIx_Lookup(&found, 1, nullptr, 0);
  const bool is_known = status == PMIX_SUCCESS && found.value.type == PMIX_STRING;
  const std::string port = is_known ? found.value.data.string : "";
  PMIX_PDATA_DESTRUCT(&found);
  if (status == PMIX_SUCCESS || status == PMIX_ERR_NOT_FOUND) {
    if (request.kind == look_up && !is_known) throw name_is_unknown(request.service);
    if (request.kind == look_up) return {.text = port};
    if (request.kind == publish && is_known) throw name_is_taken(request.service);
    if (request.kind == unpublish && (!is_known || port != request.port))
      throw name_is_not_published(request.service);
    InfoList entry;
    entry.add(key.pointers.front(), request.port.c_str(), PMIX_STRING);
    status = request.kind == publish ? PMIx_Publish(entry.data(), entry.size())
                                     : PMIx_Unpublish(key.pointers.data(), nullptr, 0);
  }
  if (status == PMIX_SUCCESS) return {};
  return Bootstrap::refuse(request, fmt::format("PMIx says {}", PMIx_Error_string(status)));
}

}  // namespace

LauncherAnswer ask_server(const LauncherRequest& request) {
  using enum LauncherRequest::Kind;
  if (request.kind == attach || request.kind == detach) return {};  // It need not know.
  return request.kind == spawn ? spawn_through_server(request) : keep_name_at_server(request);
}

}  // namespace troupe::pmix
