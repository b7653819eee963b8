import pytest

from dibs.sandbox import programs
from dibs.sandbox.errors import SandboxError


@pytest.mark.parametrize(
    ("mishap", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, SandboxError)]
)
def test_a_fetch_that_was_cut_short_is_done_again_and_then_never(monkeypatch, tmp_path, mishap, raised):
    attempts = []

    async def install(_kubernetes, staging):
        attempts.append(staging)
        (staging / "prefix/bin").mkdir(parents=True)
        (staging / "prefix/bin" / f"attempt-{len(attempts)}").touch()
        if len(attempts) == 1:
            raise mishap

    monkeypatch.setattr(programs, "cache", lambda: tmp_path)
    monkeypatch.setattr(programs, "_install", install)
    with pytest.raises(raised):
        programs.fetch()

    programs.fetch()

    assert [path.name for path in programs.fetch().iterdir()] == ["attempt-2"]


def test_an_unknown_version_is_refused_with_the_choices():
    with pytest.raises(SandboxError, match=r"choose 1\.34\.3 or 1\.30\.3"):
        programs.fetch("1.2")
