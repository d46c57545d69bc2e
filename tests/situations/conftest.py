from tests.daemon.conftest import start

__all__ = ["start"]
