import gzip

import pytest


@pytest.fixture
def save(tmp_path):
    def save(text, name="graph.csv"):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return save
