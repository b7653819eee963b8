"""Earlier releases, from the repository's history."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
FIRST_RELEASE, RELEASE_WITH_BOOKINGS = "39b6dc4", "3149092"


def export(commit, folder):
    """Fill the folder with the files of a commit, and return it."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
