"""A share's own permissions, which only the server service tells: NetrShareGetInfo of MS-SRVS."""

import struct
from uuid import UUID

from smbprotocol.open import SMB2WriteRequest

from headrace.model import Forbidden, HeadraceError
from headrace.sources.smb import messages as smb
from headrace.sources.smb.session import Session
from headrace.sources.smb.share import Share

_SERVICE = UUID("4b324fc8-1670-01d3-1278-5a47bf6ee188").bytes_le + struct.pack("<HH", 3, 0)
_NDR = UUID("8a885d04-1ceb-11c9-9fe8-08002b104860").bytes_le + struct.pack("<I", 2)
_REQUEST, _RESPONSE, _BIND, _BOUND = 0, 2, 11, 12
_FIRST, _LAST, _LITTLE_ENDIAN = 1, 2, 0x10
_FRAGMENT = 4280
_GET_INFO, _WITH_SECURITY = 16, 502
_ACCESS_DENIED = 5


def share_descriptor(session: Session, share: str) -> bytes:
    pipes = Share(session, "IPC$")
    with pipes.opened("srvsvc", smb.READ_DATA | smb.WRITE_DATA) as pipe:
        offer = struct.pack("<HH4xB3x2xBx", _FRAGMENT, _FRAGMENT, 1, 1) + _SERVICE + _NDR
        _call(pipes, pipe, _BIND, offer, _BOUND)
        arguments = bytes(4) + _string(share) + struct.pack("<I", _WITH_SECURITY)
        request = struct.pack("<IHH", len(arguments), 0, _GET_INFO) + arguments
        return descriptor_in(_call(pipes, pipe, _REQUEST, request, _RESPONSE))


def descriptor_in(results: bytes) -> bytes:
    if status := int.from_bytes(results[-4:], "little"):
        raise Forbidden("permission denied") if status == _ACCESS_DENIED else _wrong(status)
    try:
        name, remark, path, password, descriptor = struct.unpack_from("<8xI4xI12xII4xI", results)
        at = 48
        for _ in filter(None, (name, remark, path, password)):  # strings follow their pointers
            (length,) = struct.unpack_from("<8xI", results, at)
            at += 12 + 2 * (length + length % 2)
        if not descriptor:  # not an open share: Samba 4.17 answers so to all but root
            raise Forbidden("the server withholds them")
        (length,) = struct.unpack_from("<I", results, at)
        return bytes(struct.unpack_from(f"{length}s", results, at + 4)[0])
    except struct.error:
        raise HeadraceError("the server's answer is damaged") from None


def _call(pipes: Share, pipe: bytes, kind: int, body: bytes, expected: int) -> bytes:
    header = struct.pack("<BxBBIH2xI", 5, kind, _FIRST | _LAST, _LITTLE_ENDIAN, 16 + len(body), 1)
    message = SMB2WriteRequest()
    message["file_id"], message["buffer"] = pipe, header + body
    pipes.ask(message)
    results, flags = b"", 0
    while not flags & _LAST:
        fragment = smb.data_in(pipes.ask(smb.read(pipe, 0, _FRAGMENT)))
        if len(fragment) < 24 or fragment[2] != expected:
            raise _wrong(int.from_bytes(fragment[24:28], "little"))
        results, flags = results + fragment[24:], fragment[3]
    return results


def _string(text: str) -> bytes:
    data = f"{text}\0".encode("utf-16-le")
    return struct.pack("<III", len(data) // 2, 0, len(data) // 2) + data + bytes(len(data) % 4)


def _wrong(status: int) -> HeadraceError:
    return HeadraceError(f"the server says error {status:#x}")
