"""Two texts that differ in one detail are folded into one nowhere."""

import pytest

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.text.wording.differences import differ_in_detail
from tests.helpers.remembered import recall, write

CAUSE = "The root cause is that the invoice exporter {}, so every nightly export loses rows."
CHINESE = "根本原因是发票导出任务{}，导致每晚导出的报表都会丢失一部分数据，而且没有任何提示。"
PAIRS = [
    (CAUSE, "compares ids with `===`", "compares ids with `==`"),
    (CAUSE, "slices the batch with `rows[1:]`", "slices the batch with `rows[:1]`"),
    (CAUSE, "copies from staging to prod", "copies to staging from prod"),
    (CAUSE, "copies from staging to prod", "copies from prod to staging"),
    (CAUSE, "reads pages of 500", "reads pages of 50"),
    (CAUSE, "adds an offset of 1", "adds an offset of -1"),
    (CAUSE, "stops when count < limit", "stops when count <= limit"),
    (CAUSE, "flushes before the commit", "flushes after the commit"),
    (CAUSE, "does retry on a timeout", "does not retry on a timeout"),
    (CAUSE, "calls `rm -r` on its folder", "calls `rm -R` on its folder"),
    (CHINESE, "在提交之前启用了缓存", "在提交之前禁用了缓存"),
    (CHINESE, "先写缓存再写数据库", "先写数据库再写缓存"),
]


@pytest.fixture(params=PAIRS, ids=lambda pair: pair[2])
def pair(request):
    template, *details = request.param
    return [template.format(detail) for detail in details]


@pytest.mark.parametrize("is_one_session", [True, False])
async def test_both_are_kept_as_lessons_and_recalled(crystal, home, pair, is_one_session):
    session = ClaudeSession(home).user("Why?").reply(pair[0])
    if not is_one_session:
        session = ClaudeSession(home, start="2026-04-01T09:00:00")
    session.user("Look again.").reply(pair[1])
    await crystal.import_conversations()
    assert (await crystal.notes.page()).total == 2
    goal = pair[0].partition("exporter")[2] or pair[0]
    told = [lesson.text for lesson in (await recall(crystal, goal)).lessons]
    assert told == pair[::-1]


async def test_both_are_kept_as_memories(crystal, pair):
    for text in pair:
        assert (await write(crystal, root_cause=text)).decision == "created"


@pytest.mark.parametrize(
    "retelling",
    [
        "Reads pages of 500.",
        "reads  pages of 500 at a time from the replica",
        "fetches its rows by 500",
    ],
)
def test_a_retelling_is_no_difference(retelling):
    assert not differ_in_detail(CAUSE.format("reads pages of 500"), CAUSE.format(retelling))
