"""A real FTP server and a real SFTP server on loopback, each in a thread, with fsspec set up to log in."""

import asyncio
import socket
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import fsspec

from support.programs import require_package

USER, PASSWORD = "tester", "test-password"


@dataclass
class FileServer:
    url: str
    drop_connections: Callable[[], None]


def _shut_down(sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


@contextmanager
def serving_ftp(folder, monkeypatch):
    require_package("pyftpdlib")
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    folder.mkdir()
    sockets, stopped = [], threading.Event()

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()
        auth_failed_timeout = 0.001

        def on_connect(self):
            sockets.append(self.socket)

    def serve():
        while not stopped.is_set():
            server.ioloop.loop(timeout=0.02, blocking=False)
        server.close_all()

    Handler.authorizer.add_user(USER, PASSWORD, str(folder), perm="elradfmw")
    server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())
    monkeypatch.setitem(fsspec.config.conf, "ftp", {"password": PASSWORD})
    (thread := threading.Thread(target=serve, daemon=True)).start()
    try:
        yield FileServer(f"ftp://{USER}@127.0.0.1:{server.address[1]}/store", lambda: _shut_down(sockets))
    finally:
        stopped.set()
        thread.join()


@contextmanager
def serving_sftp(folder, monkeypatch):
    require_package("asyncssh")
    require_package("paramiko")
    import asyncssh

    folder.mkdir()
    sockets, loop = [], asyncio.new_event_loop()

    class Server(asyncssh.SSHServer):
        def connection_made(self, connection):
            sockets.append(connection.get_extra_info("socket"))

        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == (USER, PASSWORD)

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Server,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(folder)),
            gss_host=None,
        )

    async def close():
        server.close()
        _shut_down(sockets)
        await server.wait_closed()
        await asyncio.sleep(0.05)  # For the connections to notice

    server = loop.run_until_complete(listen())
    login = {"password": PASSWORD, "allow_agent": False, "look_for_keys": False}
    monkeypatch.setitem(fsspec.config.conf, "sftp", login)
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    try:
        yield FileServer(f"sftp://{USER}@127.0.0.1:{server.get_port()}/store", lambda: _shut_down(sockets))
    finally:
        asyncio.run_coroutine_threadsafe(close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
