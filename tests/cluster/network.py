"""Network namespaces that stand for machines, joined by a switch that can delay packets. It needs root and iproute2.

The switch is this file run as a program, in a namespace of its own. Not every kernel has netem, so it holds packets
back itself. Nothing outside these namespaces is touched.
"""

import collections
import contextlib
import fcntl
import os
import select
import struct
import subprocess
import sys
import time
from pathlib import Path

TUNSETIFF, IFF_TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
LARGEST_PACKET = 65_000


def ip(*words):
    subprocess.run(["ip", *words], check=True)


class Network:
    def __init__(self, count, delay=0.0):
        self.prefix, self.count, self.delay = f"pullback-{os.getpid()}", count, delay
        self.addresses = [f"192.0.2.{host + 1}" for host in range(count)]

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for host in range(self.count + 1):
                ip("netns", "add", f"{self.prefix}-{host}")
                stack.callback(ip, "netns", "delete", f"{self.prefix}-{host}")
            program = [sys.executable, __file__, str(self.count), str(self.delay)]
            switch = stack.enter_context(
                subprocess.Popen(["ip", "netns", "exec", f"{self.prefix}-0", *program], stdout=subprocess.PIPE)
            )
            stack.callback(switch.kill)
            switch.stdout.readline()
            for host, address in enumerate(self.addresses, 1):
                space = f"{self.prefix}-{host}"
                ip("-n", f"{self.prefix}-0", "link", "set", f"wire{host}", "name", "wire", "netns", space)
                ip("-n", space, "address", "add", f"{address}/24", "dev", "wire")
                ip("-n", space, "link", "set", "wire", "mtu", str(LARGEST_PACKET), "txqueuelen", "10000", "up")
                ip("-n", space, "link", "set", "lo", "up")
            self._undo = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def set_link(self, host, state):
        """`host` counts from 1, and `state` is up or down."""
        ip("-n", f"{self.prefix}-{host}", "link", "set", "wire", state)

    def launch(self, ranks_per_host, *words, **options):
        """Starts `pullback run` on the first machine, with ranks on all."""
        agent = Path(__file__).with_name("remote-shell")
        environment = os.environ | {"PULLBACK_NAMESPACE": self.prefix, "OMPI_MCA_plm_rsh_agent": str(agent)}
        launcher = [
            sys.executable,
            "-m",
            "pullback",
            "run",
            "--hosts",
            ",".join(self.addresses),
            "--nproc-per-node",
            str(ranks_per_host),
        ]
        command = ["ip", "netns", "exec", f"{self.prefix}-1", *launcher, *map(str, words)]
        return subprocess.Popen(
            command, env=environment | {"OMP_NUM_THREADS": "1"}, stdout=subprocess.PIPE, text=True, **options
        )


def run_switch(count, delay):
    wires = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(count)]
    for host, wire in enumerate(wires, 1):
        fcntl.ioctl(wire, TUNSETIFF, struct.pack("16sH", f"wire{host}".encode(), IFF_TUN_WITHOUT_HEADER))
    os.nice(-10)
    print("ready", flush=True)
    held = collections.deque()
    while True:
        for wire in select.select(wires, [], [], max(held[0][0] - time.monotonic(), 0) if held else None)[0]:
            held.append((time.monotonic() + delay, os.read(wire, LARGEST_PACKET)))
        while held and held[0][0] <= time.monotonic():
            packet = held.popleft()[1]
            is_ipv4, host = packet[0] >> 4 == 4, packet[19]
            if is_ipv4 and 1 <= host <= count:
                with contextlib.suppress(OSError):  # The link is down.
                    os.write(wires[host - 1], packet)


if __name__ == "__main__":
    run_switch(int(sys.argv[1]), float(sys.argv[2]))
