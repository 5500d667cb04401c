import weakref

import numpy as np
import pytest

from tiepoint.compute import threads
from tiepoint.tasks.collection.executors import Local


def test_only_a_few_jobs_are_alive_at_once(set_threads):
    set_threads(2)
    alive, counts = weakref.WeakValueDictionary(), []

    def jobs():
        for number in range(100):
            alive[number] = job = np.full(4, number)
            yield job

    Local().run(lambda job: threads.run(job.item, range(4)), jobs(), lambda _: counts.append(len(alive)))
    assert len(counts) == 100 and max(counts) < 10


def test_an_error_ends_the_run_and_gives_the_threads_back(set_threads):
    set_threads(3)
    jobs = iter(range(1000))
    with pytest.raises(ZeroDivisionError):
        Local().run(lambda job: job / 0, jobs, lambda _: None)
    assert next(jobs) < 10 and threads.thread_count() == 3
