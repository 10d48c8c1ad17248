"""A fixture that writes small files. As a conftest.py it would shadow the one in tests/."""

import pytest


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="file.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content
