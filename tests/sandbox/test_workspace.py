import pytest

from dibs.sandbox.errors import SandboxError
from dibs.sandbox.workspace import Workspace


@pytest.mark.parametrize("name", ["kubeconfig", "dibs-sandbox", "dibs-sandbox/logs/mine.log"])
def test_a_foreign_file_in_the_way_is_refused_and_kept(tmp_path, name):
    foreign = tmp_path / name
    foreign.parent.mkdir(parents=True, exist_ok=True)
    foreign.write_text("mine")

    with pytest.raises(SandboxError, match="was not made by a sandbox"), Workspace(tmp_path).claimed():
        pass

    assert foreign.read_text() == "mine"


def test_two_sandboxes_cannot_share_a_directory(tmp_path):
    first = Workspace(tmp_path)
    with first.claimed():
        with pytest.raises(SandboxError, match="Another sandbox is running"), Workspace(tmp_path).claimed():
            pass

        assert first.state.exists()
