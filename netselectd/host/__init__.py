"""The services around us: NetworkManager, resolvers, the battery, systemd."""
