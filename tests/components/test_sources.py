"""Zips, URLs and S3."""

import functools
import shutil
import signal
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler

import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from dfpn_components.storage.s3 import Prefix, put_if_absent
from dfpn_core.data.dataset import Dataset
from dfpn_core.errors import UserError
from dfpn_core.location import Location
from tests.servers import Minio, serving
from tests.support import Command, dfpn_json, ingest, write_image, write_voc


def version(source):
    return ingest([str(source)]).version


def zipped(target, folder, wrapped=False):
    where = (folder.parent, folder.name) if wrapped else (folder,)
    return shutil.make_archive(target, "zip", *where)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """More objects than one page of a listing holds."""
    folder = tmp_path_factory.mktemp("many")
    for number in range(600):
        write_image(folder / f"flight {number % 9}/é+{number}.jpg")
        write_voc(folder / f"flight {number % 9}/é+{number}.xml")
    return folder


def test_a_zip_and_a_folder_of_zips_give_the_folders_version(scenes, tmp_path):
    for split, wrapped in ("train", True), ("val", False), ("test", True):
        zipped(tmp_path / "official" / split, scenes / split, wrapped)
    sources = (
        zipped(tmp_path / "a", scenes),
        zipped(tmp_path / "b", scenes, True),
        tmp_path / "official",
    )
    assert set(map(version, sources)) == {version(scenes)}


def test_a_url_is_downloaded_again_only_when_it_has_changed(scenes, tmp_path, capfd):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with serving(handler) as server:
        url = f"{server.url}/set.zip?key=secret".replace("//", "//me:secret@")
        zipped(tmp_path / "set", scenes)
        assert version(url) == version(url) == version(scenes)
        with pytest.raises(UserError, match=r"Cannot download [^?]* HTTP Error 404"):
            version(url.replace("set", "other"))
    said = [line for line in capfd.readouterr().err.splitlines() if "Downloading" in line]
    assert len(said) == 1
    assert "secret" not in said[0]


@pytest.mark.parametrize("member", ["../a.jpg", "/etc/a.jpg", "C:\\a.jpg", "x\\..\\..\\a.jpg"])
def test_an_archive_with_a_member_outside_itself_is_refused(tmp_path, member):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr(member, "x")
    with pytest.raises(UserError, match="outside itself"):
        version(tmp_path / "set.zip")


def test_an_archive_that_is_cut_short_or_unpacks_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "set.zip", "w") as archive:
        archive.writestr("a.jpg", "x")
        archive.filelist[0].file_size = 2**40
    with pytest.raises(UserError, match="unpacks to 1024 GiB"):
        version(file)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(UserError, match="cut short"):
        version(file)


@pytest.mark.slow
def test_s3_gives_the_same_version_and_only_what_changed_is_read_again(
    minio, s3, many, monkeypatch
):
    expected, source, reads = version(many), minio.upload(many), []
    monkeypatch.setenv("DFPN_STORAGE", s3)
    read = Prefix.read
    monkeypatch.setattr(
        Prefix, "read", lambda self, member: reads.append(member) or read(self, member)
    )
    first = ingest([source])
    assert (first.version, len(reads)) == (expected, 1200)
    assert (version(source), len(reads)) == (expected, 1200)

    label = Location(source) / "flight 0/é+0.xml"
    label.write(label.read_bytes().replace(b">30<", b">31<"))
    assert version(source) != expected
    assert reads[1200:] == ["flight 0/é+0.xml"]

    # Without any of our code.
    system = fs.S3FileSystem(
        endpoint_override=minio.environment["AWS_ENDPOINT_URL"], region="us-east-1"
    )
    index = pq.read_table(str(first.uri).removeprefix("s3://"), filesystem=system).to_pylist()[0]
    shard = pq.ParquetFile(
        f"{s3.removeprefix('s3://')}/datasets/shards/{index['shard']}", filesystem=system
    )
    stored = shard.read_row_group(index["row_group"])["bytes"][index["row"]].as_py()
    assert stored == next(many.rglob(index["name"])).read_bytes()


def test_a_zip_in_s3(minio, s3, scenes, tmp_path):
    zipped(tmp_path / "zips/set", scenes)
    assert version(f"{minio.upload(tmp_path / 'zips')}/set.zip") == version(scenes)


@pytest.mark.parametrize("storage", ["folder", "s3"])
def test_concurrent_ingests_agree_and_only_one_writer_wins(
    scenes, s3, tmp_path, monkeypatch, storage
):
    place = Location.of(s3 if storage == "s3" else tmp_path / "storage")
    monkeypatch.setenv("DFPN_STORAGE", str(place))
    with ThreadPoolExecutor(4) as pool:
        (index,) = {result.uri for result in pool.map(ingest, [[str(scenes)]] * 4)}
        won = list(pool.map(functools.partial(put_if_absent, place / "entry"), "abcd"))
    dataset = Dataset.open(index)
    assert all(dataset.shards.read(record.image) for record in dataset.records)
    assert (sum(won), (place / "entry").read_bytes().decode()) == (1, "abcd"[won.index(True)])


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["server", "ingest"])
@pytest.mark.acceptance
def test_an_ingest_that_is_cut_off_midway_leaves_no_version(many, tmp_path, home, victim):
    with Minio(tmp_path / "s3") as minio:
        source = minio.upload(many)
        environment = minio.environment | {"DFPN_STORAGE": "s3://dfpn/store", "TMPDIR": tmp_path}
        with Command("ingest", source, **environment) as command:
            command.wait_for(lambda: _is_reading_images(tmp_path))
            if victim == "server":
                command.process.send_signal(signal.SIGSTOP)
                minio.kill()
                command.process.send_signal(signal.SIGCONT)
                assert command.process.wait() == 2
                assert "Cannot use s3://dfpn/" in command.said
                assert "Traceback" not in command.said
                minio.start()
            else:
                command.process.kill()
        assert minio.keys("s3://dfpn/store/datasets/versions") == []
        again = dfpn_json("ingest", source, **environment)
        assert (again["version"], again["skipped"]) == (version(many), [])
        assert not list(tmp_path.glob("dfpn-*"))


def _is_reading_images(scratch):
    return any(b"progress" in file.read_bytes() for file in scratch.glob("dfpn-*/events-*"))


@pytest.mark.parametrize(
    ("variable", "value"), [("DFPN_STORAGE", "s3://missing/x"), ("AWS_SECRET_ACCESS_KEY", "wrong")]
)
def test_a_missing_bucket_or_a_wrong_key_fails_before_training(
    call, scenes, s3, monkeypatch, variable, value
):
    monkeypatch.setenv("DFPN_STORAGE", s3)
    monkeypatch.setenv(variable, value)
    said = call("train", "--data", scenes, status=2)
    assert "Check that the bucket exists" in said
    assert "from step" not in said
