#include "transport/ucx/tcp_hooks.h"

#include <netinet/in.h>
#include <ucs/sys/sock.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <shared_mutex>
#include <thread>

#include "base/error.h"
#include "base/loaded_library.h"
#include "base/log.h"

namespace troupe::ucx {
namespace {

using namespace std::chrono_literals;

// UCX may connect back to a peer whose handshake we have yet to read. The peer sent that handshake
// first, so it is on its way; this is how long to wait for it.
constexpr auto time_for_handshake = 30s;

struct Originals {
  decltype(&ucs_netif_is_active) is_active;
  decltype(&ucs_netif_get_addr) get_address;
  decltype(&ucs_socket_server_init) listen;
  decltype(&ucs_socket_accept) accept;
  decltype(&ucs_socket_connect) connect;
  int (*is_best_route)(int interface, const sockaddr* destination);
} originals;

struct Layers {
  std::shared_mutex mutex;
  std::vector<TcpLayer*> all;
};

Layers& layers() {
  static auto& layers = *new Layers;  // UCX's thread may outlive the static destructors.
  return layers;
}

// The layer outlives the hook's call, because that call comes from the layer's own worker.
template <typename Test>
TcpLayer* find_layer(Test test) {
  const std::shared_lock lock(layers().mutex);
  const auto found = std::ranges::find_if(layers().all, test);
  return found == layers().all.end() ? nullptr : *found;
}

struct Startup {
  TcpLayer& layer;
  const std::vector<Interface>& interfaces;
  std::map<std::uint32_t, std::string> interface_by_alias;
};
thread_local Startup* startup = nullptr;

// Clear of 127.0.0.1 and its neighbours, which are in real use.
constexpr std::uint32_t first_alias = 0x7f020000;
constexpr std::uint32_t last_alias = 0x7ffffffe;

std::optional<Alias> as_alias(const sockaddr* address) {
  if (address->sa_family != AF_INET) return std::nullopt;
  sockaddr_in inet{};
  std::memcpy(&inet, address, sizeof inet);
  const Alias alias{ntohl(inet.sin_addr.s_addr), ntohs(inet.sin_port)};
  if (alias.address < first_alias || alias.address > last_alias) return std::nullopt;
  return alias;
}

// An exception must not pass through UCX, which is C.
template <typename Body>
ucs_status_t without_throwing(Body body) {
  try {
    return body();
  } catch (...) {
    log_line(as_error(std::current_exception()).what());
    return UCS_ERR_IO_ERROR;
  }
}

int hook_is_active(const char* name, sa_family_t family) {
  if (startup == nullptr) return originals.is_active(name, family);
  return name == loopback().name ||
         std::ranges::any_of(startup->interfaces, [&](const Interface& interface) {
           return interface.name == name && interface.is_ipv6() == (family == AF_INET6);
         });
}

ucs_status_t hook_get_address(const char* name, sa_family_t family, sockaddr* address,
                              sockaddr* mask) {
  if (startup == nullptr) return originals.get_address(name, family, address, mask);
  return without_throwing([&] {
    const auto alias =
        static_cast<std::uint32_t>(first_alias + random_number() % (last_alias - first_alias));
    startup->interface_by_alias[alias] = name;
    for (const auto& [target, value] : {std::pair(address, alias), std::pair(mask, ~0U)}) {
      const sockaddr_in inet{.sin_family = AF_INET, .sin_addr = {htonl(value)}};
      if (target != nullptr) std::memcpy(target, &inet, sizeof inet);
    }
    return UCS_OK;
  });
}

ucs_status_t hook_listen(const sockaddr* address, socklen_t size, int backlog, int is_quiet,
                         int reuses_address, int* listener) {
  const std::optional<Alias> alias = as_alias(address);
  if (startup == nullptr || !alias)
    return originals.listen(address, size, backlog, is_quiet, reuses_address, listener);
  return without_throwing([&] {
    *listener = startup->layer.listen(startup->interface_by_alias.at(alias->address), *alias);
    if (*listener >= 0) return UCS_OK;
    // UCX then tries another port of UCX_TCP_PORT_RANGE.
    if (errno == EADDRINUSE && is_quiet != 0) return UCS_ERR_BUSY;
    fail_system_call("listen for TCP connections");
  });
}

ucs_status_t hook_accept(int listener, sockaddr* address, socklen_t* size, int* socket) {
  TcpLayer* layer = find_layer([&](TcpLayer* each) { return each->owns_listener(listener); });
  if (layer == nullptr) return originals.accept(listener, address, size, socket);
  return without_throwing([&] {
    if (const std::optional<int> admitted = layer->take_admitted(listener)) {
      *socket = *admitted;
      getpeername(*socket, address, size);
      return UCS_OK;
    }
    const ucs_status_t status = originals.accept(listener, address, size, socket);
    if (status != UCS_OK || layer->admit(*socket)) return status;
    close(*socket);
    return UCS_ERR_NO_PROGRESS;  // If more are waiting, UCX is woken again.
  });
}

ucs_status_t hook_connect(int socket, const sockaddr* address) {
  const std::optional<Alias> alias = as_alias(address);
  if (!alias) return originals.connect(socket, address);
  return without_throwing([&] {
    const auto deadline = std::chrono::steady_clock::now() + time_for_handshake;
    TcpLayer* layer = find_layer([&](TcpLayer* each) { return each->knows(*alias); });
    for (; layer == nullptr; std::this_thread::sleep_for(1ms)) {
      if (std::chrono::steady_clock::now() > deadline) return UCS_ERR_UNREACHABLE;
      layer = find_layer([&](TcpLayer* each) {
        each->admit_waiting();
        return each->knows(*alias);
      });
    }
    return layer->connect(socket, *alias) ? UCS_OK : UCS_ERR_UNREACHABLE;
  });
}

int hook_is_best_route(int interface, const sockaddr* destination) {
  return as_alias(destination) ? 1 : originals.is_best_route(interface, destination);
}

void install_hooks(const Library& library) {
  const auto inside = reinterpret_cast<std::uintptr_t>(library.address_of("uct_query_components"));
  const std::vector<LoadedLibrary> loaded = LoadedLibrary::all();
  const LoadedLibrary& libuct =
      *std::ranges::find_if(loaded, [&](const auto& each) { return each.contains(inside); });
  const auto install = [&]<typename Function>(const char* name, Function*& original,
                                              Function* hook) {
    original = library.find<Function>(name);
    const std::string wanted = library.symbol_for(name);
    const std::vector imports = libuct.relocations([&](auto symbol) { return symbol == wanted; });
    for (const auto& each : imports) libuct.rebind(each, reinterpret_cast<std::uintptr_t>(hook));
    if (imports.empty()) {
      fail(ErrorClass::other, "UCX {} does not call {}; install a version from 1.13 to 1.22",
           library.ucp_get_version_string(), name);
    }
  };
  install("ucs_netif_is_active", originals.is_active, hook_is_active);
  install("ucs_netif_get_addr", originals.get_address, hook_get_address);
  install("ucs_socket_server_init", originals.listen, hook_listen);
  install("ucs_socket_accept", originals.accept, hook_accept);
  install("ucs_socket_connect", originals.connect, hook_connect);
  if (library.has(workarounds::route_check))
    install(workarounds::route_check, originals.is_best_route, hook_is_best_route);
}

}  // namespace

TcpHooks::TcpHooks(const Library& library, TcpLayer& layer) : layer_(layer) {
  [[maybe_unused]] static const bool once = (install_hooks(library), true);
  const std::scoped_lock lock(layers().mutex);
  layers().all.push_back(&layer);
}

TcpHooks::~TcpHooks() {
  const std::scoped_lock lock(layers().mutex);
  std::erase(layers().all, &layer_);
}

void TcpHooks::during(const std::vector<Interface>& interfaces,
                      const std::function<void()>& start) {
  Startup own{layer_, interfaces};
  const std::unique_ptr<Startup, void (*)(Startup*)> ending(startup = &own,
                                                            [](Startup*) { startup = nullptr; });
  start();
}

}  // namespace troupe::ucx
