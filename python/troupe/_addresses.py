"""Finding the address at which another host's port can be reached, with no name service."""

import contextlib
import fcntl
import ipaddress
import socket
from pathlib import Path

_SIOCGIFADDR = 0x8915
_GLOBAL_SCOPE = "00"
_SECONDS_TO_CONNECT = (0.5, 5, 20)  # An address that leads nowhere must not hold up the next.


def own_addresses() -> list[str]:
    """All but loopback's."""
    addresses = []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):  # It has none.
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, name.encode().ljust(40, b"\0"))
                addresses.append(ipaddress.ip_address(answer[20:24]))
    with contextlib.suppress(OSError):  # IPv6 is off.
        rows = map(str.split, Path("/proc/net/if_inet6").read_text().splitlines())
        addresses += [
            ipaddress.ip_address(bytes.fromhex(row[0])) for row in rows if row[3] == _GLOBAL_SCOPE
        ]
    return [str(address) for address in addresses if not address.is_loopback]


def reachable_address(addresses: list[str], port: int) -> str | None:
    """`addresses` is what `own_addresses` gave on the host that listens."""
    own = own_addresses()
    if addresses == own:
        return "127.0.0.1"
    # One that both hosts have, as a container bridge's, would lead back here.
    candidates = [address for address in addresses if address not in own]
    for seconds in _SECONDS_TO_CONNECT:
        for address in candidates:
            with contextlib.suppress(OSError), socket.create_connection((address, port), seconds):
                return address
    return None
