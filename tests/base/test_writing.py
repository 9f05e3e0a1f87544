"""Temporary directories, atomic writes, and the sanitizing of terminal output."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from kgebert.base.errors import KgebertError
from kgebert.base.file_io import atomic_write_many, write_json
from kgebert.base.progress import console
from kgebert.base.temporary_directories import create_temporary_directory
from kgebert.pipeline.embeddings.vector_writer import sanitize_names, write_vectors


def run_python(code, *arguments, **options):
    imports = "import os, sys; from pathlib import Path; from kgebert.base.file_io import *\n"
    return subprocess.run([sys.executable, "-P", "-c", imports + code, *arguments], check=False, **options)


def test_write_removes_stale_temporary_directories_but_not_locked_ones(tmp_path):
    with create_temporary_directory(tmp_path) as locked_directory:
        code = "with atomic_write(Path(sys.argv[1])) as path: path.write_text('half'); os.kill(os.getpid(), 9)"
        run_python(code, tmp_path / "a")
        assert [path.read_text() for path in tmp_path.rglob("a")] == ["half"]
        write_json(tmp_path / "b", 1)
        assert set(tmp_path.iterdir()) == {locked_directory.parent, tmp_path / "b"} and locked_directory.is_dir()
    assert list(tmp_path.iterdir()) == [tmp_path / "b"]


def test_write_to_stdout_appends_if_it_is_redirected_in_append_mode(tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        run_python("write_json(Path('/dev/stdout'), 1)", stdout=file)
    assert log.read_text() == "earlier\n1\n"


@pytest.mark.parametrize("rename_count", range(3))
def test_interrupted_atomic_write_never_mixes_old_and_new_files(tmp_path, monkeypatch, rename_count):
    paths = [tmp_path / name for name in "abc"]
    allowed_renames = iter(range(rename_count))
    original_replace = Path.replace

    def replace_or_exit(source, target):
        if next(allowed_renames, None) is None:
            sys.exit()
        return original_replace(source, target)

    for path in paths:
        path.write_text("old")
    monkeypatch.setattr(Path, "replace", replace_or_exit)
    with pytest.raises(SystemExit), atomic_write_many(paths) as temporary_paths:
        for temporary_path in temporary_paths:
            temporary_path.write_text("new")
    assert {path.read_text() for path in tmp_path.iterdir()} == {"new" if rename_count else "old"}


def test_full_disk_leaves_both_vector_files_unchanged(tmp_path, monkeypatch):
    outputs = {tmp_path / name: (pl.Series(["a"]), np.ones((1, 2))) for name in ("concepts.npy", "relations.npy")}
    write_vectors(outputs)
    original_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    original_save = np.save
    allowed_saves = iter([True])

    def save_once(*arguments):
        if not next(allowed_saves, False):
            raise OSError(28, "No space left on device")
        original_save(*arguments)

    monkeypatch.setattr(np, "save", save_once)
    with pytest.raises(OSError, match="No space"):
        write_vectors({path: (pl.Series(["b"]), np.zeros((1, 2))) for path in outputs})
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_contents


def test_one_long_name_does_not_inflate_an_npz_file(tmp_path):
    output_path = tmp_path / "vectors.npz"
    names = [f"n{number}" for number in range(1000)]
    all_names = pl.Series([*names, "x" * 2000])
    write_vectors({output_path: (sanitize_names(output_path, all_names), np.ones((1001, 2), np.float32))})
    assert output_path.stat().st_size < 50_000 and np.load(output_path)["names"].tolist() == all_names.to_list()
    with pytest.raises(KgebertError, match="100,000 characters.*400 MB"):
        sanitize_names(output_path, pl.Series([*names, "x" * 100_000]))


def test_console_sanitizes_control_characters_and_bidi_marks(capsys):
    console.print("a\u202eb\x1b[2Jc\nمی\u200cرود")
    assert capsys.readouterr().err == "a\\u202eb [2Jc\nمی\u200cرود\n"
