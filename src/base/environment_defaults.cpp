#include "base/environment_defaults.h"

#include <cstdlib>
#include <mutex>
#include <utility>

#include "base/loaded_library.h"

namespace troupe {
namespace {

thread_local EnvironmentDefaults::Values* current_defaults = nullptr;

char* getenv_or_default(const char* name) noexcept {
  char* value = std::getenv(name);
  if (value != nullptr || current_defaults == nullptr) return value;
  const auto found = current_defaults->find(std::string_view(name));
  return found == current_defaults->end() ? nullptr : found->second.data();
}

// PMIx sets defaults of its own in this way. Ours count as set already.
int setenv_unless_default(const char* name, const char* value, int overwrites) noexcept {
  const bool has_default =
      current_defaults != nullptr && current_defaults->contains(std::string_view(name));
  return has_default && overwrites == 0 ? 0 : setenv(name, value, overwrites);
}

template <typename Function>
void replace_import(const LoadedLibrary& library, std::string_view name, Function* replacement) {
  const auto address = reinterpret_cast<std::uintptr_t>(replacement);
  // If the library is linked statically into Troupe, the replacement would come to call itself.
  if (library.contains(address)) return;
  for (const auto& use : library.relocations([&](auto symbol) { return symbol == name; }))
    library.rebind(use, address);
}

}  // namespace

void EnvironmentDefaults::apply_to(std::uintptr_t address_in_library) {
  static std::mutex mutex;  // Rebinding unprotects a page and protects it again.
  const std::scoped_lock lock(mutex);
  for (const LoadedLibrary& library : LoadedLibrary::all()) {
    if (!library.contains(address_in_library)) continue;
    replace_import(library, "getenv", getenv_or_default);
    replace_import(library, "setenv", setenv_unless_default);
  }
  outer_ = std::exchange(current_defaults, &values_);
}

EnvironmentDefaults::~EnvironmentDefaults() { current_defaults = outer_; }

}  // namespace troupe
