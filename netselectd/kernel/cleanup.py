"""Undoes all that a daemon, dead or stopped, left in the kernel."""

from contextlib import closing
from pathlib import Path

from netselectd.errors import UserError
from netselectd.kernel.claims import Claims
from netselectd.kernel.layout import GROUP
from netselectd.kernel.nft import PIN_TABLE, Nft, NftError, deletion
from netselectd.kernel.preflight import require_privilege
from netselectd.kernel.reader import Reader
from netselectd.kernel.routing import Routing
from netselectd.kernel.writer import Writer


async def cleanup(runtime_dir: Path) -> None:
    """The caller holds the lock. Only the sysctls need the journal; the rest is found by number."""
    require_privilege()
    with closing(Reader()) as reader, closing(Writer()) as writer:
        await Routing(reader, writer).reconcile(reader.rules(), routes=(), block=(), entries=())
        claims = Claims(runtime_dir, writer)
        devices = {device.index: device for device in reader.all_devices()}
        grouped = {index for index, device in devices.items() if device.group == GROUP}
        for index in grouped.union(claims.devices):
            await claims.release(index, devices.get(index))
    with closing(Nft()) as nft:
        try:
            nft.run(deletion(PIN_TABLE))
        except NftError as error:
            raise UserError(f"cannot delete the nftables table {PIN_TABLE}: {error}") from None
