"""Stores, beside PyTorch's."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch.distributed

import pullback.distributed as dist

KINDS = {
    "hash": lambda module, path: module.HashStore(),
    "file": lambda module, path: module.FileStore(str(path), 1),
    "tcp": lambda module, path: module.TCPStore("127.0.0.1", 0, 1, True),
    "prefix": lambda module, path: module.PrefixStore("job", module.HashStore()),
}


def transcript(store):
    return [
        store.set("a", "é"), store.get("a"), store.set("b", b"\0\xff\n"), store.multi_get(["b", "a"]),
        store.add("n", 5), store.add("n", -7), store.get("n"), store.append("a", "x"), store.get("a"),
        store.check(["a", "z"]),
        store.compare_set("c", "no", "1"), store.compare_set("c", "", "2"), store.compare_set("c", "1", "3"),
        store.compare_set("c", "2", "4"), store.delete_key("c"), store.check(["c"]), store.num_keys(),
    ]  # fmt: skip


@pytest.mark.parametrize("kind", ["hash", "tcp", "prefix"])
def test_a_store_answers_as_pytorchs_does(kind):
    assert transcript(KINDS[kind](dist, None)) == transcript(KINDS[kind](torch.distributed, None))


def test_a_file_answers_as_a_table_in_memory_does_and_goes_with_its_last_user(tmp_path):
    first, second = (dist.FileStore(str(tmp_path / "store"), 2) for _ in range(2))
    assert transcript(first) == transcript(torch.distributed.HashStore())
    del first
    assert second.get("n") == b"-2"
    del second
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", KINDS)
def test_additions_are_atomic_and_waits_end(kind, tmp_path):
    store = KINDS[kind](dist, tmp_path / "store")
    with ThreadPoolExecutor(4) as pool:
        late = pool.submit(store.get, "late")
        assert sorted(pool.map(store.add, ["n"] * 40, [1] * 40)) == list(range(1, 41))
        store.set("late", "now")
    assert late.result() == b"now"
    with pytest.raises(dist.DistStoreError, match=r"\['never'\] were not all set within 0.01 seconds"):
        store.wait(["never"], timedelta(seconds=0.01))


def test_another_file_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "notes").write_text("my notes " * 50)
    with pytest.raises(dist.DistStoreError, match="not a database"):
        dist.FileStore(str(path), 1)
    assert path.read_text() == "my notes " * 50


def test_a_master_outlives_a_client_that_sends_nonsense():
    master = dist.TCPStore("127.0.0.1", 0, is_master=True)
    with socket.create_connection(("127.0.0.1", master.port)) as stranger:
        stranger.sendall(b"GET / HTTP/1.0\r\n")
        assert stranger.recv(1) == b""
    dist.TCPStore("127.0.0.1", master.port).set("key", "value")
    assert master.get("key") == b"value"
    with pytest.raises(dist.DistStoreError, match="cannot listen"):
        dist.TCPStore("127.0.0.1", master.port, is_master=True)


def test_a_store_names_the_job_of_processes_that_a_shell_has_started(tmp_path):
    source = (
        "import sys, pullback, pullback.distributed as dist\n"
        "dist.init_process_group('gloo', store=dist.FileStore(sys.argv[1], 2), rank=int(sys.argv[2]), world_size=2)\n"
        "dist.all_reduce(x := pullback.ones(1))\n"
        "sys.exit(x.item() != 2)"
    )
    ranks = [subprocess.Popen([sys.executable, "-c", source, tmp_path / "store", rank]) for rank in "01"]
    assert [rank.wait(60) for rank in ranks] == [0, 0]


def test_a_forked_child_gets_its_own_answers_and_can_drop_the_master():
    source = (
        "import os, sys, pullback.distributed as dist\n"
        "store = dist.TCPStore('127.0.0.1', 0, is_master=True)\n"
        "store.multi_set(['child', 'parent'], ['child', 'parent'])\n"
        "me = 'parent' if os.fork() else 'child'\n"
        "assert {store.get(me) for _ in range(300)} == {me.encode()}\n"
        "status = os.wait()[1] if me == 'parent' else 0\n"
        "del store\n"
        "sys.exit(status != 0)"
    )
    subprocess.run([sys.executable, "-c", source], check=True, timeout=60)


def test_the_answer_to_an_interrupted_request_is_not_taken_for_the_next(monkeypatch):
    store = dist.TCPStore("127.0.0.1", 0, is_master=True)
    store.multi_set(["a", "b"], ["1", "2"])

    def interrupt(*_):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        return receive(*_)

    receive = socket.socket.recv_into
    monkeypatch.setattr(socket.socket, "recv_into", interrupt)
    with pytest.raises(KeyboardInterrupt):
        store.get("a")
    monkeypatch.undo()
    assert store.get("b") == b"2"


def test_the_largest_value_can_be_replaced_and_a_larger_is_refused():
    store = dist.TCPStore("127.0.0.1", 0, is_master=True)
    for letter in b"a", b"b":
        store.set("key", letter * 2**24)
    with pytest.raises(ValueError, match="up to 16777216 bytes, got 16777217"):
        store.append("key", "c")
    assert store.get("key") == b"b" * 2**24
