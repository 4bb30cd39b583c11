// Those of UCX's settings that say whether TCP may be used, and where. Troupe's own TCP transport
// obeys them too, so that one set of variables, or one ucx.conf, describes a site's network.
#pragma once

#include "transport/tcp/options.h"
#include "transport/ucx/library.h"

namespace troupe::ucx {

// `interfaces` are the defaults, which UCX_NET_DEVICES overrides. The result has none if that or
// UCX_TLS rules TCP out.
tcp::Options configured_tcp_options(const Library& library, std::vector<Interface> interfaces);

// Keeps those of the address families in UCX_TCP_AF_PRIO, in its order.
std::vector<Interface> in_configured_families(const Library& library,
                                              std::vector<Interface> interfaces);

}  // namespace troupe::ucx
