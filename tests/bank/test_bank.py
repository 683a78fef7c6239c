import contextlib
import pickle
import re
import resource
import sys

import h5py
import numpy as np
import pytest

from bank import Bank
from bank.errors import InputError
from bank.writer import write_bank
from tests.support import ORIGIN, ROOT, make_bank, make_occluder, run_command


@pytest.fixture
def path(tmp_path):
    return make_bank(tmp_path / "bank.h5")


def test_a_bank_returns_what_was_written(tmp_path):
    written = [make_occluder(0, "fahrräder", score=0.5), make_occluder(1, size=(9, 2048), score=1.0)]
    bank = pickle.loads(pickle.dumps(Bank.open(make_bank(tmp_path / "bank.h5", written))))
    bank.verify()
    assert bank.origins == [ORIGIN]
    for actual, expected in zip(bank, written, strict=True):
        np.testing.assert_array_equal(actual.rgba, expected.rgba)
        assert (actual.label, actual.score, actual.source) == (expected.label, expected.score, expected.source)


def test_the_documented_reader_needs_only_h5py(path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "formats.md").read_text(), re.DOTALL)
    checks = "import sys; assert 'bank' not in sys.modules; print(label, rgba.shape, rgba.sum(), digest.hexdigest())"
    printed = run_command(sys.executable, "-c", "\n".join([*blocks, checks]), cwd=path.parent)
    assert printed.strip() == f"person (96, 36, 4) {make_occluder(0).rgba.sum()} {Bank.open(path).digest}"


def test_equal_contents_give_equal_bytes_and_any_change_another_digest(tmp_path, path):
    assert make_bank(tmp_path / "again.h5").read_bytes() == path.read_bytes()
    variants = [make_occluder(0), make_occluder(1), make_occluder(0, "car"), make_occluder(0, score=0.8)]
    assert len({Bank.open(make_bank(tmp_path / f"{i}.h5", [v])).digest for i, v in enumerate(variants)}) == 4


def test_a_failed_write_keeps_the_old_bank_and_leaves_nothing_else(path):
    def generate_then_interrupt():
        yield make_occluder(0)
        raise KeyboardInterrupt

    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        write_bank(path, generate_then_interrupt(), {})
    for invalid_occluders, message in (([], "no cut-out"), ([make_occluder(0, size=(2049, 8))], "limit of 2048")):
        with pytest.raises(InputError, match=message):
            write_bank(path, invalid_occluders, {})
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def replace_dataset(name, **dataset):
    def change(file):
        del file[name]
        file.create_dataset(name, **dataset)

    return change


def link_scores(target):
    def change(file):
        del file["scores"]
        file["scores"] = target

    return change


def make_scores_virtual(file):
    layout = h5py.VirtualLayout((4,), "<f4")
    layout[:] = h5py.VirtualSource("other.h5", "scores", (4,))
    del file["scores"]
    file.create_virtual_dataset("scores", layout)


def assign_element(name, index, value):
    return lambda file: file[name].__setitem__(index, value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.attrs.modify("version", 2), "newer format"),
        (lambda file: file.attrs.pop("format"), "not a doan-bank"),
        (link_scores(h5py.ExternalLink("other.h5", "scores")), "link"),
        (link_scores(h5py.SoftLink("/sources")), "link"),
        (
            replace_dataset("scores", shape=(4,), dtype="<f4", external=[("other.bin", 0, 16)]),
            "link to data in other files",
        ),
        (make_scores_virtual, "link to data in other files"),
        (lambda file: file.create_group("extra"), "no part of a bank"),
        (lambda file: file.__delitem__("labels"), "'labels' is missing"),
        (replace_dataset("scores", shape=(10**9,), dtype="<f4"), "past the limit of 1,000,000"),
        (replace_dataset("labels", shape=(4,), dtype="S100000"), "past the limit of 64 bytes"),
        (replace_dataset("labels", data=["a", "b", "c", "d"]), "wrong type"),
        (replace_dataset("source_names", shape=(900_000,), dtype="S512"), "not stored whole"),
        (replace_dataset("scores", data=np.zeros(4, "<f4"), compression="gzip"), "uncompressed"),
        (replace_dataset("scores", data=np.zeros(3, "<f4")), "differ in length"),
        (replace_dataset("origins", data=np.array([b"[]"])), "origins"),
        (assign_element("sizes", 0, (100_000, 100_000)), "past the limit of 2048"),
        (assign_element("offsets", 1, 5), "'offsets' does not agree"),
        (assign_element("sources", 0, 99), "points outside"),
        (assign_element("scores", 0, np.nan), "outside 0 to 1"),
    ],
)
def test_a_malformed_bank_is_refused_by_name_on_opening(path, change, message):
    with h5py.File(path, "r+") as file:
        change(file)
    with pytest.raises(InputError, match=rf"bank\.h5.*{message}"):
        Bank.open(path)


def test_a_truncated_bank_is_refused(path):
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="truncated"):
        Bank.open(path)


def test_changed_contents_fail_verification(path):
    with h5py.File(path, "r+") as file:
        file["pixels"][500] ^= 1
    with pytest.raises(InputError, match="wrong digest"):
        Bank.open(path).verify()


def test_random_damage_is_refused_or_harmless(tmp_path):
    original = make_bank(tmp_path / "bank.h5", [make_occluder(0, size=(8, 8))]).read_bytes()
    rng, accepted = np.random.default_rng(0), 0
    for attempt in range(300):
        damaged = bytearray(original)
        for offset in rng.integers(len(original), size=3):
            damaged[offset] ^= 1 << rng.integers(8)
        (path := tmp_path / f"{attempt}.h5").write_bytes(damaged)
        with contextlib.suppress(InputError), Bank.open(path) as bank:
            bank.verify()
            np.testing.assert_array_equal(bank[0].rgba, make_occluder(0, size=(8, 8)).rgba)
            accepted += 1
    assert 0 < accepted < 300


def test_text_that_is_not_utf8_is_refused(path):
    with h5py.File(path, "r+") as file:
        file["labels"][0] = b"caf\xe9"
    with pytest.raises(InputError, match=r"bank\.h5.*'labels' is not UTF-8"):
        Bank.open(path)[0]


def test_a_full_disk_is_named_wherever_the_write_stops(tmp_path):
    occluders = [make_occluder(0, size=(8, 8))]
    file_size = make_bank(tmp_path / "bank.h5", occluders).stat().st_size
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for max_size in range(0, file_size, file_size // 20):
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_size, limits[1]))
        try:
            with pytest.raises(InputError, match="Make room"):
                make_bank(tmp_path / "other.h5", occluders)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["bank.h5"]
