"""The selection policies, a file each, behind the interface in `base`."""
