import pytest

from tests.report.html.pages import HOSTILE, SHOWN, cut_off_figures
from tests.scoring.scored_runs import chat, passing, stored_run


def timed(tokens):
    return lambda n: [chat([("user", "Well?")], input_tokens=tokens + 10 * n, started=1.8e9, seconds=1 + n)]


@pytest.mark.parametrize("width", [360, 1200])
def test_every_metric_is_charted_with_its_interval_but_not_an_unsupported_run(
    tmp_path, report, opened, width
):
    stored_run(tmp_path, "base", passing(range(8), 10), calls=timed(100))
    stored_run(tmp_path, "long" * 15, passing(range(2), 10), calls=timed(900))
    stored_run(tmp_path, "idle", [("unsupported", HOSTILE[:120])] * 10)
    page = opened(report("base", "long" * 15, "idle"), width=width)

    usage = ["input tokens", "output tokens", "cost alone"]
    assert page.texts(".intervals h4") == [
        "correct",
        *(f"{name} per sample" for name in ("calls", *usage, "billed", "model time")),
        *(f"{name} per call" for name in (*usage, "model time")),
    ]
    assert page.texts(".intervals .figure")[:6] == ["80.0%", "20.0%", "1.0", "1.0", "145", "945"]
    assert page.count(".intervals .range") == 22
    scale, interval, mean = (page.boxes(f".intervals .{part}")[0] for part in ("scale", "range", "mean"))
    ends = [interval["left"], mean["x"] + mean["width"] / 2, interval["right"]]
    shares = [(end - scale["x"]) / scale["width"] for end in ends]
    assert shares == pytest.approx([0.444, 0.8, 0.975], abs=0.02)
    little, much = page.boxes("#input-and-output .marker text")
    assert little["x"] < much["x"]
    assert little["y"] == pytest.approx(much["y"])

    assert "idle" not in page.text("#scores-view") + page.text("#ranking")
    assert page.texts("#comparison .verdicts li")[2].startswith("idle could not do this task")
    assert SHOWN[:120] in page.text("#scores")
    assert page.evaluate("document.title") != "taken"
    page.click("#score-details summary")
    assert cut_off_figures(page) == []
