"""Where the chart and the examples are: inside the wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]

CHART = _ROOT / "charts/dibs"
EXAMPLES = _ROOT / "examples"
