"""Packet marks. They use the top byte, which Tailscale, mwan3 and Kubernetes leave alone."""

# On our own probes and checks, to tell them from the user's traffic. No routing rule matches it.
OWN_MARK = 0x7F000000
