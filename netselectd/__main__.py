"""`python -m netselectd` is the same as `netselectd`."""

from netselectd.cli.main import main

main(prog_name="netselectd")
