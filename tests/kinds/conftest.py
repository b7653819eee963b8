import pytest

from tests.kinds.cluster import running


@pytest.fixture
def memory():
    with running() as cluster:
        yield cluster
