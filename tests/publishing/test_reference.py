"""The generated reference is current and complete, and the manual's links lead somewhere."""

import re
from pathlib import Path

import pytest

from dibs.control.settings import Settings
from dibs.scheduling.conditions import Reason
from docs import generate_reference

ROOT = generate_reference.ROOT
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "benchmarks/README.md"])


@pytest.fixture(scope="module")
def generated():
    return generate_reference.files()


def test_the_reference_matches_its_sources(generated):
    found = {path: path.read_text() for path in generate_reference.FOLDER.iterdir()}
    assert found == generated, "run ./dev generate"


def test_every_row_of_the_reference_has_a_meaning(generated):
    lines = [line for text in generated.values() for line in text.splitlines()]
    assert [line for line in lines if line.endswith("|  |")] == []


def test_the_reference_has_every_reason_and_setting(generated):
    reasons, values = (generated[generate_reference.FOLDER / name] for name in ("reasons.md", "values.md"))
    assert [reason for reason in Reason if f"| `{reason}` |" not in reasons] == []
    assert [name for name in Settings.model_fields if f"DIBS_{name.upper()}" not in values] == []


def without_code(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", without_code(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_between_pages_has_its_target():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code(page)):
            target = page.parent / Path(path) if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert broken == []
