"""What `gt.save` does to whatever lies at its path."""

import os
import stat

import pytest

import gentensor as gt


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


def through_a_link(path):
    path.with_name("link").symlink_to(path)
    return path.with_name("link")


@pytest.mark.parametrize("reach", [str, through_a_link])
@pytest.mark.parametrize("mode", [0o444, 0o400, 0o555])
def test_a_read_only_file_stays(mode, reach, path):
    gt.save(path, gt.ones(2))
    path.chmod(mode)
    with pytest.raises(PermissionError, match="read-only"):
        gt.save(reach(path), gt.zeros(3))
    assert (stat.S_IMODE(path.stat().st_mode), gt.load(path).tolist()) == (mode, [1, 1])
    assert not list(path.parent.glob(".gentensor*"))


def make_socket(path):
    os.mknod(path, stat.S_IFSOCK | 0o600)


def make_device(path):
    """Linux lets any user make this one, the device 0:0, which has no driver."""
    os.mknod(path, stat.S_IFCHR | 0o600, os.makedev(0, 0))


@pytest.mark.parametrize("reach", [str, through_a_link])
@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (os.mkfifo, OSError, "a pipe"),
        (make_socket, OSError, "a socket"),
        (make_device, OSError, "a device"),
        (os.mkdir, IsADirectoryError, "a folder"),
    ],
)
def test_only_regular_files_are_replaced_or_read(make, error, message, reach, path):
    make(path)
    before, name = path.stat(), reach(path)
    with pytest.raises(error, match=f"cannot save .*{message}"):
        gt.save(name, gt.ones(2))
    with pytest.raises(error, match=f"cannot load .*{message}"):
        gt.load(name)
    assert (path.stat().st_ino, path.stat().st_mode) == (before.st_ino, before.st_mode)


def test_paths_that_lead_to_no_file(path):
    with pytest.raises(IsADirectoryError, match="names a folder"):
        gt.save(f"{path}/", 1)
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        gt.save(path / "inner", 1)
    with pytest.raises(FileNotFoundError, match=path.name):
        gt.load(path)
    path.symlink_to(path)
    with pytest.raises(OSError, match="symbolic links"):
        gt.save(path, 1)


def test_a_dangling_link_gets_its_file(path):
    link = through_a_link(path)
    gt.save(link, 5)
    assert (link.is_symlink(), gt.load(path)) == (True, 5)


def test_a_hard_link_keeps_the_older_checkpoint(path):
    gt.save(path, 1)
    os.link(path, path.with_name("kept"))
    gt.save(path, 2)
    assert (gt.load(path.with_name("kept")), gt.load(path)) == (1, 2)


def test_the_owner_and_the_mode_stay_and_the_time_moves(path):
    gt.save(path, 1)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    path.chmod(0o604)
    os.utime(path, (0, 0))
    gt.save(path, 2)
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owner, 0o604)
    assert status.st_mtime > 0


def test_a_new_file_has_the_usual_mode(path):
    gt.save(path, 1)
    path.with_name("plain").touch()
    assert path.stat().st_mode == path.with_name("plain").stat().st_mode
