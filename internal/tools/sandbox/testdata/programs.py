"""What test suites do with sockets, shared memory and terminals. It has to pass in every Linux tier."""
import asyncio
import ctypes
import errno
import fcntl
import multiprocessing
import os
import pathlib
import pty
import select
import subprocess
import threading
import unittest
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import shared_memory
from socket import *

HOSTS = [(AF_INET, "127.0.0.1")]
if os.path.exists("/proc/net/if_inet6") and pathlib.Path("/proc/net/if_inet6").read_text():
    HOSTS.append((AF_INET6, "::1"))


class Streams(unittest.TestCase):
    def test_both_ends_see_the_addresses_that_were_asked_for(self) -> None:
        for family, host in HOSTS:
            for bound in (host, ""):
                for port in (0, 8080, 45678):
                    with self.subTest(host=host, bound=bound, port=port), create_server((bound, port), family=family) as server:
                        address = (host, port or server.getsockname()[1])
                        self.assertEqual(server.getsockname()[1], address[1])
                        with create_connection(address) as client, server.accept()[0] as accepted:
                            self.assertEqual(client.getpeername()[:2], address)
                            self.assertEqual(accepted.getsockname()[:2], address)
                            self.assertEqual(accepted.getpeername(), client.getsockname())
                            self.assertEqual(client.getsockname()[0], host)

    def test_a_port_is_taken_until_it_is_closed(self) -> None:
        with create_server(("127.0.0.1", 3000)), socket() as second, self.assertRaises(OSError) as caught:
            second.bind(("0.0.0.0", 3000))
        self.assertEqual(caught.exception.errno, errno.EADDRINUSE)
        self.assertRaises(ConnectionRefusedError, create_connection, ("127.0.0.1", 3000), timeout=60)
        create_server(("127.0.0.1", 3000)).close()

    def test_a_free_port_can_be_found_and_then_used(self) -> None:
        for kind in (SOCK_STREAM, SOCK_DGRAM):
            with socket(AF_INET, kind) as finder:
                finder.bind(("", 0))
                port = finder.getsockname()[1]
            with socket(AF_INET, kind) as server:
                server.bind(("127.0.0.1", port))
                self.assertEqual(server.getsockname(), ("127.0.0.1", port))

    def test_a_client_can_try_again_until_the_server_is_up(self) -> None:
        with socket() as client:
            self.assertEqual(client.connect_ex(("127.0.0.1", 3001)), errno.ECONNREFUSED)
            with create_server(("127.0.0.1", 3001)):
                self.assertEqual(client.connect_ex(("127.0.0.1", 3001)), 0)

    def test_listen_without_bind_and_listen_twice(self) -> None:
        with socket() as server:
            server.listen()
            server.listen(5)
            create_connection(("localhost", server.getsockname()[1])).close()

    def test_workers_share_a_port(self) -> None:
        with create_server(("127.0.0.1", 3002), reuse_port=True), create_server(("127.0.0.1", 3002), reuse_port=True):
            create_connection(("127.0.0.1", 3002)).close()

    def test_a_waiting_connect_holds_up_no_other(self) -> None:
        with create_server(("127.0.0.1", 0), backlog=0) as full, create_connection(full.getsockname()):
            waiting = threading.Thread(target=lambda: create_connection(full.getsockname()).close())
            waiting.start()
            self.test_workers_share_a_port()
            full.accept()[0].close()
            waiting.join()

    def test_a_server_outlasts_many_others(self) -> None:
        with create_server(("127.0.0.1", 3003)), socket() as bound:
            bound.bind(("127.0.0.1", 3004))
            for _ in range(5000):
                create_server(("127.0.0.1", 0)).close()
            bound.listen()
            for port in (3003, 3004):
                create_connection(("127.0.0.1", port)).close()

    def test_asyncio(self) -> None:
        async def talk() -> bytes:
            async with await asyncio.start_server(lambda _, out: (out.write(b"hi"), out.close()), "localhost", 3005):
                reader, writer = await asyncio.open_connection("localhost", 3005)
                text = await reader.read()
                writer.close()
                return text

        self.assertEqual(asyncio.run(talk()), b"hi")

    def test_interfaces_can_be_listed(self) -> None:
        self.assertIn("lo", [name for _, name in if_nameindex()])


class Datagrams(unittest.TestCase):
    def test_a_request_gets_its_reply(self) -> None:
        for family, host in HOSTS:
            for bound, port in ((host, 0), ("", 0), (host, 8125)):
                with self.subTest(host=host, port=port), socket(family, SOCK_DGRAM) as server, socket(family, SOCK_DGRAM) as client:
                    server.bind((bound, port))
                    address = (host, server.getsockname()[1])
                    client.sendto(b"first", address)
                    client.connect(address)
                    os.write(client.fileno(), b"write")
                    os.writev(client.fileno(), [b"wri", b"tev"])
                    client.sendmsg([b"send", b"msg"])
                    with client.dup() as copy:
                        copy.send(b"")
                    for text in (b"first", b"write", b"writev", b"sendmsg", b""):
                        self.assertEqual(server.recvfrom(99), (text, client.getsockname()))
                    server.sendto(b"reply", client.getsockname())
                    self.assertEqual(client.recv(99), b"reply")
                    self.assertEqual(client.getpeername()[:2], address)

    def test_a_port_has_one_socket(self) -> None:
        with socket(AF_INET, SOCK_DGRAM) as first, socket(AF_INET, SOCK_DGRAM) as second:
            first.bind(("127.0.0.1", 8126))
            self.assertRaises(OSError, second.bind, ("127.0.0.1", 8126))


class UnixSockets(unittest.TestCase):
    def test_paths_and_abstract_names(self) -> None:
        for name in ("relative.sock", os.path.abspath("absolute.sock"), b"\0abstract"):
            with self.subTest(name=name), socket(AF_UNIX) as server, socket(AF_UNIX) as client:
                self.assertNotEqual(client.connect_ex(name), 0)
                server.bind(name)
                server.listen()
                client.connect(name)
                self.assertEqual((server.getsockname(), client.getpeername()), (name, name))
                with server.accept()[0] as accepted:
                    send_fds(client, [b"x"], [0])
                    self.assertEqual(len(recv_fds(accepted, 1, 1)[1]), 1)


class Processes(unittest.TestCase):
    def test_pools(self) -> None:
        for method in ("fork", "spawn", "forkserver"):
            with self.subTest(method=method), ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
                self.assertEqual(list(pool.map(abs, [-1, -2])), [1, 2])

    def test_shared_memory(self) -> None:
        made = shared_memory.SharedMemory(create=True, size=8)
        opened = shared_memory.SharedMemory(made.name)
        made.buf[0] = 7
        self.assertEqual(opened.buf[0], 7)
        made.unlink()
        self.assertRaises(FileNotFoundError, shared_memory.SharedMemory, made.name)

    def test_system_v_objects_are_found_by_key(self) -> None:
        libc = ctypes.CDLL(None)
        create, remove = 0o1600, 0
        for get, control in ((lambda flags: libc.shmget(7, 64, flags), libc.shmctl), (lambda flags: libc.msgget(7, flags), libc.msgctl)):
            made = get(create)
            self.assertGreaterEqual(made, 0)
            self.assertEqual(get(0), made)
            self.assertEqual(control(made, remove, None), 0)
            self.assertEqual(get(0), -1)

    def test_a_process_can_own_a_descriptor(self) -> None:
        fcntl.fcntl(socketpair()[0], fcntl.F_SETOWN, os.getpid())

    def test_files_move_between_folders(self) -> None:
        os.makedirs("one/inner")
        os.mkdir("two")
        open("one/file", "w").close()
        os.link("one/file", "two/link")
        os.rename("one/file", "two/file")
        os.rename("one/inner", "two/inner")
        self.assertEqual(sorted(os.listdir("two")), ["file", "inner", "link"])
        self.assertRaises(OSError, os.link, "/usr/bin/env", "two/env")

    def test_terminals(self) -> None:
        master, slave = pty.openpty()
        subprocess.run("test -t 1 && echo terminal", shell=True, stdout=slave, check=True)
        select.select([master], [], [])
        self.assertTrue(os.read(master, 99).startswith(b"terminal"))


unittest.main(warnings="ignore")
