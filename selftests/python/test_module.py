# SPDX-License-Identifier: GPL-2.0
import errno
import functools
import gc
import math
import os
import pathlib
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import tap
from kcache import Cache, Cause, ConflictError, Event
from tap import eventually, raises

cache = Cache()


def test_get_and_set():
    assert cache.get("key") is None and "key" not in cache
    for value in b"", b"\0\xff", os.urandom(5000), os.urandom(1 << 20):
        assert cache.set("kéy", value)
        assert cache.get("kéy".encode()) == value == cache.entry("kéy").value
    assert cache.set(b"", "é") and cache.get("") == "é".encode()
    assert Cache(db=1).get("") is None
    assert Cache(pathlib.Path("/dev/kcache/default")).get("") == "é".encode()


def test_get_with_a_default():
    cache.set("empty", "")
    assert cache.get("key", 5) == cache.get("key", default=5) == 5 and cache.get("empty", 5) == b""
    for arguments, names in ((), {}), (("key", 1, 2), {}), (("key",), {"x": 1}), (("key", 1), {"default": 2}):
        with raises(TypeError):
            cache.get(*arguments, **names)


def test_conditions():
    assert not cache.set("key", "a", xx=True)
    assert cache.set("key", "a", 100, if_version=0)
    assert not cache.set("key", "b", nx=True)
    version = cache.entry("key").version
    assert cache.set("key", "c", if_version=version, keep_ttl=True) and cache.ttl("key") <= 100
    assert not cache.set("key", "d", if_version=version)
    assert not cache.delete("key", if_version=version)
    assert cache.swap("key", "e") == b"c"
    assert cache.rename("key", "new") and not cache.rename("key", "new")
    assert cache.append("new", "f") == 2
    assert cache.pop("new") == b"ef" and cache.pop("new") is None and not cache.delete("new")
    assert cache.swap("new", "g") is None and cache.delete("new")


def test_times():
    assert cache.ttl("key") is None and not cache.expire("key", 1) and not cache.expire("key", None)
    cache.set("key", "value", timedelta(hours=1))
    assert 3500 < cache.ttl("key") <= 3600
    assert cache.expire("key", None) and cache.expire("key", None) and cache.ttl("key") == math.inf
    assert cache.expire("key", 0) and "key" not in cache
    cache.set("key", "value", 1e-9)
    eventually(lambda: "key" not in cache)
    with raises(OSError, errno.ETIME):
        cache.set("key", "value", 0)


def test_getex():
    assert cache.getex("key", 60) is None and cache.getex("key", None) is None
    for value in b"", os.urandom(100000):
        cache.set("key", value)
        assert cache.getex("key", 3600) == value and 3500 < cache.ttl("key") <= 3600
        assert cache.getex("key", None) == cache.getex("key", None) == value and cache.ttl("key") == math.inf
        assert cache.getex("key", 0) == value and "key" not in cache


def test_a_refused_incr_tells_when_to_retry():
    assert cache.try_incr("sum", 2, 3600, maximum=3) == (True, 2, 0)
    refusal = cache.try_incr("sum", 2, 3600, maximum=3)
    assert not refusal and refusal.value == 2 and 3500 < refusal.retry_after <= 3600.001
    assert cache.try_incr("sum", 4, 3600, maximum=3) == (False, 2, math.inf)
    assert cache.try_incr("absent", 4, 3600, maximum=3) == (False, 0, math.inf)
    cache.expire("sum", None)
    assert cache.try_incr("sum", 2, 3600, maximum=3) == (False, 2, math.inf)
    cache.expire("sum", 0.2)
    time.sleep(cache.try_incr("sum", 2, 3600, maximum=3).retry_after)
    assert cache.try_incr("sum", 1, 3600, maximum=3)


def test_incr():
    assert cache.incr("sum", xx=True) is None
    assert [cache.incr("sum", 2, 60, maximum=4) for _ in range(3)] == [2, 4, None]
    assert cache.incr("sum", -9) == -5 and cache.ttl("sum") <= 60
    with raises(OverflowError):
        cache.incr("sum", 2**63)


def test_many():
    items = {f"key{i}": os.urandom(i * 37 % 6000) for i in range(300)}
    cache.set_many(items, 60)
    assert cache.get_many(iter([*items, "absent"])) == [*items.values(), None]
    assert set(cache.scan("key")) == {key.encode() for key in items}
    assert cache.stats()["expires"] == 300
    assert cache.delete_prefix("key1") == 111
    assert cache.delete_many(iter([*items, "key0"])) == 300 - 111 and not list(cache.scan())
    assert cache.get_many([]) == [] and cache.delete_many([]) == 0


def test_errors():
    with raises(FileNotFoundError):
        Cache("absent")
    with raises(OSError, errno.ECHRNG):
        Cache(db=-1)
    with raises(PermissionError):
        Cache(read_only=True).set_many({"key": "value"})
    with raises(OSError, errno.ENAMETOOLONG):
        cache.get_many(["k" * 4097])
    with raises(OSError, errno.ENAMETOOLONG):
        cache.delete_many(["key", "k" * 4097])
    with raises(TypeError):
        cache.delete_many("key")
    for wrong in None, 1:
        with raises(TypeError):
            cache.set("key", wrong)
        with raises(TypeError):
            cache.get(wrong)
        with raises(TypeError):
            cache.fetch("key", lambda: wrong)
    for ttl, number in (0, errno.ETIME), (1e15, errno.ERANGE):
        with raises(OSError, number):
            cache.fetch("key", str, ttl)
    with Cache() as closed:
        assert closed.settings()["maxmemory_policy"] == "disposable-adaptive"
    with raises(ValueError):
        closed.get("key")


def test_reads_are_current_and_counted_whether_mapped_or_not():
    def shared_mappings():
        return pathlib.Path("/proc/self/maps").read_text().count(" r--s ")

    writer, before = Cache(mapped=False), shared_mappings()
    for options, mapped in ({"mapped": False}, False), ({}, True), ({"local_bytes": 1 << 20}, True):
        with Cache(**options) as reader:
            writer.set("key", "old")
            hits = writer.stats()["keyspace_hits"]
            assert all(reader.get("key") == b"old" for _ in range(500))
            assert writer.stats()["keyspace_hits"] == hits + 500
            assert shared_mappings() == before + mapped
            writer.set("key", "new")
            assert reader.get("key") == b"new"


def test_threads_fetch_once_and_close_waits():
    shared, calls, results = Cache(), [], []

    def compute():
        calls.append(1)
        eventually(lambda: cache.stats()["lease_waiters"] == 7)
        shared.close()
        return "value"

    clients = cache.stats()["connected_clients"]
    threads = [threading.Thread(target=lambda: results.append(shared.fetch("key", compute, 60)))
               for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert calls == [1] and results == [b"value"] * 8
    assert cache.stats()["connected_clients"] == clients - 1


def test_failed_computations():
    with raises(ZeroDivisionError):
        cache.fetch("key", lambda: 1 / 0)
    assert cache.fetch("key", lambda: "old", 60, wait=1) == b"old"
    reported = []
    sys.unraisablehook = lambda failure: reported.append(failure.exc_type)
    assert cache.fetch("key", lambda: 1 / 0, 60, refresh=100) == b"old"
    assert reported == [ZeroDivisionError]
    with raises(SystemExit):
        cache.fetch("key", sys.exit, 60, refresh=100)
    assert cache.fetch("key", lambda: "new", 60, refresh=100) == b"new"


def test_a_large_value_that_keeps_changing_its_size_is_read_whole():
    values = [bytes([size % 251]) * size for size in (10, 5000, 300_000, 310_000, 700_000)]
    cache.set("key", values[0])

    def rewrite():
        for value in values * 40:
            cache.set("key", value)

    writer = threading.Thread(target=rewrite)
    writer.start()
    while writer.is_alive():
        assert cache.get("key") in values and cache.get_many(["key"])[0] in values
        assert cache.fetch("key", bytes) in values
    assert cache.get_many(["key", "missing"]) == [values[-1], None] and cache.get("key") == values[-1]


def test_a_large_value_is_fetched_and_refreshed_as_a_small_one_is():
    for size in 0, 256 << 10, (256 << 10) + 1, 1 << 20:
        old, new, before = os.urandom(size), os.urandom(size), cache.stats()
        assert cache.fetch(f"{size}", lambda: old, 3600) == cache.fetch(f"{size}", lambda: new) == old
        assert cache.fetch(f"{size}", lambda: new, refresh=7200) == cache.get(f"{size}") == new
        after = cache.stats()
        assert [after[name] - before[name] for name in ("keyspace_hits", "keyspace_misses", "leases")] == [3, 1, 0]


def area(width, height=2, *more, **options):
    cache.incr("runs")
    return None if width is None else [width, height, more, options]


def test_memoize():
    memoized, text = cache.memoize(3600)(area), "shared" * 2
    assert memoized(1) == memoized(width=1) == memoized(1, 2) == [1, 2, (), {}] and memoized.__name__ == "area"
    assert memoized(None) is memoized(None) is None and cache.get("runs") == b"2"
    assert all(3500 < cache.ttl(key) <= 3600 for key in cache.scan("memo:"))
    for same, other in [((text, text), (text, "".join(text))), ({0, 8}, {8, 0})]:
        assert memoized(same, a=1, b=2) == memoized(other, b=2, a=1)
    assert cache.get("runs") == b"4"
    unlike = [1, True, 1.0, "1", b"1", (1,), [1], {1}, {1: 1}, ((1,), 1), (1, (1,)), pathlib.Path("1")]
    assert [repr(memoized(each)[0]) for each in unlike] == [repr(each) for each in unlike]
    assert memoized.invalidate(width=1) and not memoized.invalidate(1) and memoized.invalidate_all() == 14
    with raises(TypeError):
        memoized(threading.Lock())
    by_height = cache.memoize(name="tall", key=lambda width, height: height)(area)
    assert by_height(1, 5) == by_height(threading.Lock(), 5) and len(list(cache.scan("memo:tall:"))) == 1


def test_memoize_tells_functions_of_one_name_apart():
    def constant(value):
        return cache.memoize(lambda: str(value))

    def edited(body):
        scope = {"__name__": "application"}
        exec(f"def version(): return {body}", scope)
        return cache.memoize(scope["version"])

    def even(number):
        return not number or odd(number - 1) and even

    def odd(number):
        return number and even(number - 1) and odd

    values = [1, 2, threading.Lock(), threading.Lock()]
    assert [constant(each)() for each in values] == [str(each) for each in values]
    assert constant(1).invalidate() and cache.memoize(even)(0) is True
    assert [edited(body)() for body in (1, 2)] == [1, 2] and edited(2).invalidate()
    assert [cache.memoize(pathlib.Path(name).as_posix)() for name in "ab"] == ["a", "b"]


def test_memoize_tells_decorated_functions_apart():
    runs = []

    def times(factor):
        return lambda function: functools.wraps(function)(lambda number: factor * function(number))

    def plus(term):
        return lambda number: number + term

    functions = [plus(1), times(2)(plus(1)), times(3)(plus(1)), times(3)(plus(2)),
                 functools.cache(plus(3)), functools.cache(plus(4))]
    assert [cache.memoize(function)(10) for function in functions] == [11, 22, 33, 36, 13, 14]

    def counted(number):
        runs.append(number)
        return number

    first, second = (cache.memoize(times(2)(counted)) for _ in range(2))
    assert first(5) == second(5) == 10 and runs == [5]


def test_memoize_is_shared_by_runs_of_one_script_alone():
    source = "import kcache, os\n@kcache.Cache().memoize\ndef pid(_): return os.getpid()\nprint(pid(set('abcd')))"
    for name in "one.py", "two.py":
        pathlib.Path("/tmp", name).write_text(source)
    first, again, other = (subprocess.check_output([sys.executable, f"/tmp/{name}.py"])
                           for name in ("one", "one", "two"))
    assert first == again != other


def test_only_disposable_keys_give_way():
    subprocess.run("kcache create small --maxmemory 2mb", shell=True, check=True)
    small, page = Cache("small"), "x" * 50000
    small.set("kept", "first")
    small.set("kept", "second", disposable=True)
    for number in range(60):
        small.set(f"set{number}", page, disposable=True)
    for store in (lambda key: small.set_many({key: page}, disposable=True), small.memoize(lambda key: page),
                  lambda key: small.swap(key, page, disposable=True), lambda key: small.fetch(key, lambda: page)):
        evicted = small.stats()["evicted_keys"]
        for number in range(60):
            store(os.urandom(8))
        assert small.stats()["evicted_keys"] > evicted + 50
    with raises(OSError, errno.ENOSPC):
        for number in range(60):
            small.set(f"plain{number}", page)
    assert small.get("kept") == b"second"
    subprocess.run("kcache destroy small", shell=True, check=True)


def test_lock():
    with cache.lock("job") as lock:
        assert lock.owned() and lock.locked() and (token := lock.token)
        with ThreadPoolExecutor() as pool:
            assert pool.submit(cache.lock("job").acquire, 0.01).result() is False
    with lock:
        assert lock.token > token
    with raises(PermissionError), Cache(read_only=True).lock("job"):
        pass
    with raises(OSError, errno.ETIME), cache.lock("job", hold=0):
        pass


def test_a_transaction_does_all_or_nothing():
    other = Cache(db=2)
    cache.set("key", "old")
    with cache.transaction() as transaction:
        transaction.set("key", transaction.get("key") + b"er")
        transaction.on(other).set("key", transaction.get("key"))
        assert cache.get("key") == b"old" and "key" not in other
    assert cache.get("key") == other.get("key") == b"older"
    with raises(ValueError):
        transaction.delete("key")

    def read_then_changed(transaction):
        transaction.get("absent")
        cache.set("absent", "")

    for kind, mishap in ((ZeroDivisionError, lambda _: 1 / 0), (ConflictError, read_then_changed),
                         (ConflictError, lambda each: each.require("key", 0)),
                         (ConflictError, lambda each: (read_then_changed(each), 1 / 0)),
                         (OSError, lambda each: each.set("k" * 4097, "")), (TypeError, lambda each: each.set("key", 1))):
        with raises(kind), cache.transaction() as transaction:
            transaction.on(other).delete("key")
            mishap(transaction)
        assert "key" in other
    with Cache(read_only=True).transaction() as transaction:
        transaction.require("key", cache.entry("key").version)
    cache.swap_db(3)
    assert "key" not in cache and Cache(db=3).get("key") == b"older"


def test_a_transaction_does_what_its_calls_would_do_one_by_one():
    plain, choose = Cache(db=4), random.Random(1).choice

    def outcome(target, name, arguments, options):
        try:
            result = getattr(target, name)(*arguments, **options)
            return None if name in ("set", "delete") else result
        except OSError as error:
            return error.errno

    def state(target):
        return [entry and (entry.value, round(entry.ttl, -4)) for entry in map(target.entry, "ab")]

    for _ in range(150):
        with cache.transaction() as transaction:
            for _ in range(4):
                key, ttl = choose("ab"), choose([None, 1e4, 2e4, 0])
                call = choose([("get", [key], {}), ("delete", [key], {}), ("expire", [key, ttl], {}),
                               ("incr", [key, choose([1, 2**63 - 1]), ttl or None], {}),
                               ("set", [key, choose(["", "-7", "07"]), ttl], {"keep_ttl": choose([True, False])})])
                assert outcome(transaction, *call) == outcome(plain, *call), call
        assert state(cache) == state(plain)


def test_transact_runs_again_after_a_conflict():
    rivals = [1, 1]

    def transfer(transaction):
        left = transaction.incr("a", -10)
        if rivals:
            cache.incr("a", rivals.pop())
        return left, transaction.incr("b", 10)

    assert cache.transact(transfer, None) == (-8, 10) and cache.get_many("ab") == [b"-8", b"10"]
    with raises(ConflictError):
        cache.transact(lambda transaction: (transaction.get("a"), cache.incr("a")), 0.1)


def test_feed():
    with Cache() as feed:
        feed.subscribe("a")
        assert feed.events(0.01) == []
        cache.set_many({"a1": "", "b1": ""})
        cache.delete("a1")
        assert feed.events() == [Event(Cause.SET, b"a1"), Event(Cause.DEL, b"a1")]


def test_a_wait_for_events_outlasts_another_reader():
    class Robbed(Cache):
        looks = 0

        def _events(self):
            # An event ends the first wait, but another reader takes it.
            self.looks += 1
            found = super()._events()
            if self.looks > 2:
                return found
            cache.set(f"key{self.looks}", "")
            return []

    for timeout in None, math.inf, timedelta(days=100):
        with Robbed() as feed:
            feed.subscribe()
            assert feed.events(timeout) == [Event(Cause.SET, b"key2")]


def test_calls_leak_no_objects():
    def work():
        for _ in range(100):
            cache.set_many({"key": "value"})
            cache.get_many(["key", "absent"]), cache.entry("key"), list(cache.scan())
            cache.getex("key", 60), cache.get("absent", object()), cache.delete_many(["absent"])
            cache.pop("key"), cache.fetch("key", lambda: os.urandom(9))
            cache.transact(lambda transaction: transaction.incr("sum"))
            with cache.lock("key"):
                pass
        gc.collect()  # It also empties Python's free lists.

    work()
    blocks = sys.getallocatedblocks()
    work()
    assert sys.getallocatedblocks() < blocks + 50


tap.main(cache.flush)
