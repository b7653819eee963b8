"""The reports of `dibs why`, for people."""

from rich.text import Text

from dibs.api.names import Json
from dibs.cli.output import paragraphs, table, text

ROWS = 20
NODES_OF_A_GROUP = 3


def _amounts(stated: Json) -> str:
    return ", ".join(f"{name} {value}" for name, value in stated.items()) or "nothing"


def _fields(*pairs: tuple[str, str | None]) -> list[Text]:
    return [text(f"{label}:".ljust(16)) + text(value) for label, value in pairs if value]


def _capped(head: list[str], rows: list[list[str | Text]]) -> list[Text]:
    more = [text(f"... and {len(rows) - ROWS} more; -o yaml lists all", "dim")] if len(rows) > ROWS else []
    return [*table(head, rows[:ROWS]), *more]


def _judgement(objection: str) -> Text:
    return text(objection, "yellow") if objection else text("fits", "green")


def of_pod(report: Json) -> Text:
    return paragraphs(
        _fields(
            ("Pod", report["pod"]),
            ("Requests", _amounts(report["requests"])),
            ("Verdict", report["message"]),
            ("If created now", report.get("ifCreatedNow")),
            ("PodScheduled", report["condition"]),
        ),
        _capped(
            ["CANDIDATE", "NODE", "LEFT", "RESULT"],
            [
                [c["reservation"], c["node"] or "-", _amounts(c["left"]), _judgement(c["objection"])]
                for c in report["candidates"]
            ],
        ),
        table(["NEAR MISS", "WHY"], [[miss["reservation"], miss["cause"]] for miss in report["nearMisses"]]),
    )


def _examples(nodes: list[Json]) -> str:
    shown = [f"{n['name']} ({n['detail']})" if n["detail"] else n["name"] for n in nodes[:NODES_OF_A_GROUP]]
    return ", ".join(shown) + (f" and {len(nodes) - len(shown)} more" if len(nodes) > len(shown) else "")


def of_reservation(report: Json) -> Text:
    return paragraphs(
        _fields(
            ("Reservation", report["reservation"]),
            ("Phase", report["phase"]),
            ("Ready", f"{report['ready']} ({report['reason'] or 'no status'})"),
            ("Message", report["message"]),
            ("Node", report["node"]),
            ("Reserves", _amounts(report["reserved"])),
            ("Expires", report["expiresAt"] or "never"),
            *(("For pods with", rule) for rule in report["ownerRules"]),
        ),
        _capped(
            ["NODES", "RESULT", "WHICH"],
            [
                [str(len(g["nodes"])), _judgement(g["objection"]), _examples(g["nodes"])]
                for g in report["nodes"]
            ],
        ),
        _capped(["OWNER", "REQUESTS"], [[o["pod"], _amounts(o["requests"])] for o in report["owners"]]),
        _capped(["WAITING OWNER", "WHY"], [[pod["pod"], pod["cause"]] for pod in report["waiting"]]),
    )
