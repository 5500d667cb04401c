"""A real scheduler and worker processes, all on 127.0.0.1."""

import os
import signal
import socket

import pytest

import tiepoint as tp
from tiepoint.tasks.collection.jobs import executors as module

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        silence_logs=50,
    ) as started:
        yield started


@pytest.mark.process
@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_lost_worker_changes_nothing_and_a_lost_cluster_loses_nothing(album, cluster, tmp_path, contents):
    workers = [nanny.pid for nanny in cluster.workers.values()]
    options = album.options | {"cluster": cluster.scheduler_address}

    def lose_a_worker(stage, done, total):
        if (stage, done) == ("extracting", 2):
            os.kill(workers.pop(), signal.SIGKILL)

    store = tp.match_all(album.folder, store=tmp_path / "1.db", progress=lose_a_worker, **options)
    assert len(workers) == 1 and contents(store) == contents(album.store)

    def lose_all(stage, done, total):
        if (stage, done) == ("extracting", 3):
            cluster.close()

    with pytest.raises(tp.TiepointError, match="finished work is kept"):
        tp.match_all(album.folder, store=tmp_path / "2.db", progress=lose_all, **options)
    assert contents(tp.match_all(album.folder, store=tmp_path / "2.db", **album.options)) == contents(store)


def test_no_scheduler(album, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_CONNECT_SECONDS", 0.2)
    with (
        socket.socket() as unanswered,
        pytest.raises(tp.TiepointError, match="cannot reach a Dask scheduler"),
    ):
        unanswered.bind(("127.0.0.1", 0))
        tp.match_all(
            album.folder, store=tmp_path / "p.db", cluster=f"127.0.0.1:{unanswered.getsockname()[1]}"
        )
    assert not list(tmp_path.iterdir())
