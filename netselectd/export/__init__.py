"""What observers see and command: Prometheus, the status page, MQTT, hooks, the control socket."""
