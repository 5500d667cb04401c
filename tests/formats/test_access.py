"""A damaged file, a full disk and a bug each get their own message, and a write leaves nothing half done."""

import errno
import json
import os
import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile

import tiepoint as tp
from tiepoint.formats.access import check_output, reading, suffix_of, unchecked, writing
from tiepoint.formats.image.writing import write_image

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's limits, links and permissions")
BUGS = KeyError, IndexError, ValueError, TypeError, AttributeError, ZeroDivisionError, NameError, RuntimeError


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "a.png").write_bytes(b"old")
    return path


def write(path, data=b"new"):
    with writing(path) as file:
        file.write(data)


@pytest.mark.parametrize(
    "decode",
    [
        json.load,
        np.load,
        np.loadtxt,
        PIL.Image.open,
        tifffile.TiffFile,
        lambda file: imagecodecs.png_decode(file.read()),
        lambda file: struct.unpack("<Q", file.read()),
        unchecked()(lambda file: {}["size"]),
        unchecked()(lambda file: int(file.read())),
    ],
)
def test_damage_is_blamed_on_the_file(decode, path):
    with (
        pytest.raises(tp.TiepointError, match=r"read thing .*a\.png.*damaged"),
        reading(path, "thing") as file,
    ):
        decode(file)


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_is_not_blamed_on_the_file(bug, path):
    for block in reading(path, "image"), writing(path):
        with pytest.raises(bug), block:
            raise bug("ours")
    assert path.read_bytes() == b"old" and len(list(path.parent.iterdir())) == 1


def test_a_bug_that_numpy_or_a_decoder_reports_is_still_a_bug(path):
    with pytest.raises(ValueError, match="at least one array"), reading(path, "image"):
        np.stack([])
    with pytest.raises(TypeError), reading(path, "image"):
        json.loads("{}", object_hook=suffix_of)  # our own function fails, though a decoder called it
    with pytest.raises(NameError), reading(path, "image"), unchecked():
        raise NameError


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EIO])
def test_the_system_s_errors_keep_their_words(number, path):
    for block in reading(path, "image"), writing(path):
        with pytest.raises(tp.TiepointError, match=f"png': {os.strerror(number).lower()}$"), block:
            raise OSError(number, os.strerror(number))


@posix
@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.bin"])
def test_a_write_that_is_cut_short_names_the_cause(name, tmp_path):
    import resource

    pixels = np.random.default_rng(0).integers(0, 256, (1200, 1200), np.uint8)

    def save(path):
        if path.suffix != ".bin":
            return write_image(pixels, path)
        with writing(path) as file:
            return pixels.tofile(file)

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, before[1]))
    try:
        with pytest.raises(tp.TiepointError, match=f"{name}': file too large$"):
            save(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(tmp_path.iterdir())


def test_a_read_only_file_is_never_replaced(path):
    path.chmod(0o444)
    for attempt in write, lambda path: check_output(path, [".png"]):
        with pytest.raises(tp.TiepointError, match="it is read-only"):
            attempt(path)
    assert path.read_bytes() == b"old"


@posix
def test_links_and_permissions_outlive_a_replacement(path):
    path.chmod(0o600)
    (path.parent / "other").mkdir()
    (link := path.parent / "other" / "link.png").symlink_to(path)
    write(link)
    assert link.is_symlink() and path.read_bytes() == b"new" and path.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe := path.with_name("pipe.png"))
    with pytest.raises(tp.TiepointError, match="not a regular file"):
        write(pipe)


@posix
def test_the_next_writer_removes_what_a_killed_one_left(tmp_path):
    script = """if True:
        import pathlib, sys
        from tiepoint.core.files import partial_folder, replacing
        with replacing(pathlib.Path("a")), partial_folder(pathlib.Path()) as folder:
            (folder / "model").touch()
            print(flush=True)
            sys.stdin.read()
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    options = {"cwd": tmp_path, "env": environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **options) as living:
        living.stdout.readline()
        kept = set(tmp_path.iterdir())
        with subprocess.Popen([sys.executable, "-c", script], **options) as killed:
            killed.stdout.readline()
            killed.kill()
        assert len(kept) == 2 and len(list(tmp_path.iterdir())) == 4
        # Without a process to ask about, only age tells. The last is not tiepoint's.
        recent, old, foreign = (tmp_path / f".{name}.partial" for name in ("a" * 16, "b" * 16, "film"))
        for path in recent, old, foreign:
            path.touch()
            os.utime(path, None if path == recent else (0, 0))
        write(tmp_path / "b")
        assert set(tmp_path.iterdir()) == kept | {recent, foreign, tmp_path / "b"}
