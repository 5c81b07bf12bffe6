"""Budgets, against a loopback server that bills."""

import contextlib
import io
import random
import time

import pytest
from loopback import Raw, Says
from scripted import debater

import vida_panda as vp

pytestmark = pytest.mark.usefixtures("no_kernel")

PRICES = {"input_price": 2, "output_price": 8}


def billing(server, spoil=0.0):
    """Bills each request for its real size and the longest reply allowed, even those whose answer it then loses."""
    bills, chance = [], random.Random(0)

    def script(request):
        tokens = (len(request.system + request.text) // 3 + 1600, 700)
        bills.append((2 * tokens[0] + 8 * tokens[1]) / 1e6)
        time.sleep(0.01)
        luck = chance.random()
        return Raw(0) if luck < spoil / 2 else Says("" if luck < spoil else debater(request), tokens=tokens)

    server.script = script
    return bills


@pytest.mark.parametrize(("limit", "spoil"), [(0.001, 0), (0.05, 0), (1.0, 0), (1.0, 0.3)])
def test_the_limit_holds_with_calls_in_flight(panel, server, quick_retries, limit, spoil):
    panel(100, concurrency=32, **PRICES)
    bills = billing(server, spoil)
    turns = vp.Study(max_cost=limit).panda()
    assert 0.8 * limit - 0.02 < sum(bills) <= limit and "failed" in set(turns.status)


@pytest.mark.parametrize("limit", [0, 0.6])
def test_reaching_the_limit_exits_3_with_a_partial_report_and_resumes(panel, server, cli, limit):
    panel(10, concurrency=1, **PRICES)
    bills = billing(server)
    result = cli("run", "panda", "--max-cost", limit)
    partial = vp.Run("runs/panda")
    assert result.status == 3 and "--max-cost" in result.err and "Incomplete" in partial.report.read_text()
    assert partial.manifest["cost"] == pytest.approx(sum(bills)) and partial.tables["consensus"].n.max() < 10
    assert "failed" not in set(vp.Study(max_cost=5).panda().status) and len(bills) == 90
    assert f"${sum(bills):.2f}" in cli("cache", "stats").out
    assert vp.Study(max_cost=0).panda().status.ne("failed").all()


def test_a_dry_run_calls_nothing_and_shows_an_unknown_price_as_unknown(panel, server, cli):
    panel(10)
    result = cli("run", "panda", "--dry-run", "--agents", "alpha,claude-haiku")
    rows = {line.split()[0]: line.split()[1:] for line in result.out.splitlines()[1:4]}
    assert (result.status, server.requests) == (0, []) and rows["alpha"][:2] == ["30", "0"]
    assert rows["alpha"][-1] == rows["total"][-1] == "unknown" and 0.01 < float(rows["claude-haiku"][-1][1:]) < 0.1


@pytest.mark.parametrize(
    ("typed", "threshold", "requests"), [("n\n", 0.001, 0), ("", 0.001, 0), ("y\n", 0.001, 12), ("n\n", 5, 12)]
)
def test_a_terminal_asks_first_above_the_threshold(panel, server, monkeypatch, typed, threshold, requests):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    panel(4, study=f"confirm_above = {threshold}", **PRICES)
    monkeypatch.setattr("sys.stdin", Terminal(typed))
    with contextlib.nullcontext() if requests else pytest.raises(vp.InputError, match="nothing was spent"):
        vp.Study().vida()
    assert len(server.requests) == requests
