import pytest

from tests.fake.kueue import beside_kueue


@pytest.fixture
def world():
    with beside_kueue() as found:
        yield found
