"""Lookups go through the C library, with too little patience to get past a silent resolver."""

from netselectd.lab.addresses import IPV4, SECOND_SERVER, SERVER_NAME

ISP_RESOLVER = SECOND_SERVER[IPV4]


def resolves(machine, *servers):
    lines = [f"nameserver {server}" for server in servers]
    machine.resolv_conf.write_text("\n".join([*lines, "options timeout:30\n"]))
    return machine.attempt(f"timeout 3 getent ahostsv4 {SERVER_NAME}.").returncode == 0


def serve_only_a(lab):
    lab.server.nft(f"""
        table ip isp {{ chain customers {{
            type filter hook input priority 0
            ip daddr {ISP_RESOLVER} ip saddr != {lab.addresses("a").public} udp dport 53 drop
        }}; }}""")
