import pytest
from recorder.differences import Verdict, compare

ASSERT = {"error": "AcceleratorError", "broke_device": True}


@pytest.mark.parametrize(
    ("recorded", "replayed", "verdict", "places"),
    [
        ({"result": [1, 2]}, {"result": [1, 2]}, Verdict.AGREES, []),
        ({"result": {"a": [1, 2]}}, {"result": {"a": [1, 3]}}, Verdict.DIFFERS, ["result.a"]),
        ({"result": ["a", "b"]}, {"result": ["a", "c"]}, Verdict.DIFFERS, ["result[1]"]),
        ({"result": {"a": 1}}, {"result": {}}, Verdict.DIFFERS, ["result.a"]),
        ({"error": "E", "notes": "one"}, {"error": "E", "notes": "other"}, Verdict.AGREES, []),
        ({"error": "RuntimeError"}, {"error": "ValueError"}, Verdict.DIFFERS, ["the case"]),
        ({"result": "no error", **ASSERT}, ASSERT, Verdict.AGREES, []),
        (ASSERT, {"error": "AcceleratorError"}, Verdict.DIFFERS, ["broke_device"]),
        ({"result": 1}, {"ended_by": "SIGSEGV"}, Verdict.DIFFERS, ["the case"]),
        ({"result": 1}, {"ended_by": "SIGALRM"}, Verdict.NO_ANSWER, []),
        ({"result": 1}, {"error": "ModuleNotFoundError"}, Verdict.NO_ANSWER, []),
        ({"result": 1}, {"error": "Unsupported"}, Verdict.AT_LIMIT, ["the case"]),
        (
            {"result": ["ok", "ok"]},
            {"result": ["raises Unsupported", "raises KeyError"]},
            Verdict.DIFFERS,
            ["result[0]", "result[1]"],
        ),
    ],
)
def test_compare(recorded, replayed, verdict, places):
    found, differences = compare(recorded, replayed)
    assert (found, [difference.place for difference in differences]) == (verdict, places)
