import threading
import weakref

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.compute import threads
from tiepoint.compute.buffers import aligned, scratch


def test_nested_work_keeps_its_order_and_its_cap(set_threads):
    set_threads(3)
    seen = set()

    def cell(value):
        seen.add(threading.get_ident())
        return value

    table = threads.run(lambda row: threads.run(cell, range(row, row + 50)), range(20))
    assert table == [list(range(row, row + 50)) for row in range(20)]
    assert len(seen) <= 3


def test_items_really_run_together(set_threads):
    set_threads(2)
    meeting = threading.Barrier(2, timeout=30)
    assert sorted(threads.run(lambda _: meeting.wait(), range(2))) == [0, 1]


def test_nested_work_keeps_nothing_alive(set_threads):
    set_threads(2)
    meeting = threading.Barrier(2, timeout=30)

    def outer(_):
        meeting.wait()  # now no thread is free to help, or to clear the queue
        result = weakref.ref(threads.run(np.zeros, [1, 2])[0])
        freed = result() is None
        meeting.wait()
        return freed

    assert threads.run(outer, range(2)) == [True, True]


def test_jobs_side_by_side_share_the_cap_and_leave_the_callers_alone(set_threads):
    set_threads(3)
    seen = set()

    def job(_):
        return threads.run(lambda _: seen.add(threading.get_ident()) or threads.thread_count(), range(200))

    with threads.side_by_side(2) as executor:
        counts = list(executor.map(job, range(8)))
        assert threads.thread_count() == 3
    assert np.unique(counts).tolist() == [2]
    assert len(seen) <= 3


def test_the_first_error_reaches_the_caller(set_threads):
    def fail(item):
        if item >= 3:
            raise ValueError(item)

    set_threads(4)
    with pytest.raises(ValueError, match=r"^3$"):
        threads.run(fail, range(100))


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", True])
def test_bad_thread_counts(count):
    with pytest.raises(tp.TiepointError, match="number of threads"):
        tp.set_threads(count)


def test_scratch_is_per_thread_aligned_and_bounded():
    mine, theirs = scratch("test", 100, np.float32), []
    other = threading.Thread(target=lambda: theirs.append(scratch("test", 100, np.float32)))
    other.start()
    other.join()
    assert np.shares_memory(mine, scratch("test", (5, 10), np.int32))
    assert not np.shares_memory(mine, theirs[0])
    assert not np.shares_memory(scratch("test", 17 << 20, np.uint8), scratch("test", 17 << 20, np.uint8))
    assert mine.ctypes.data % 64 == aligned((3, 5), np.int16).ctypes.data % 64 == 0
