import pytest

from gavel import InputError
from gavel.intake.goal_file import read_goal


def read(tmp_path, text):
    (tmp_path / "goal.yaml").write_text(text, "utf-8")
    return read_goal(tmp_path / "goal.yaml", {}).spec


@pytest.mark.parametrize(
    "text",
    [
        "goal: Fix the café's 🐛 issue #12 today",
        "goal: Fix it.\r\nchecks:\r\n  - contains: issue #12",
        "goal: Fix it.\nconstraints:\n  - Be brief\n  - Mention\n    issue #12\n",
    ],
)
def test_text_that_a_hash_would_cut_short_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="would end before #12"):
        read(tmp_path, text)


def test_comments_and_quoted_hashes_are_read(tmp_path):
    text = (
        'goal: "Fix #12" #mine\nattempts: 2 #few\nconstraints:\n  - A # why\n  - B  #why\ninputs:'
    )
    spec = read(tmp_path, text)
    assert (spec.goal, spec.attempts, spec.constraints) == ("Fix #12", 2, ("A", "B"))


def test_a_document_to_check_needs_no_goal_or_tasks(tmp_path):
    spec = read(tmp_path, 'check_document: a.md\nsource_weights: {"audited/*": 3, b.org: 0.2}')
    assert [(task.skill, task.strategy) for task in spec.tasks] == [("review", "solo")]
    assert spec.source_weights == {"audited/*": 3, "b.org": 0.2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("deliver: b.md", "does not go with deliver"),
        ("checks: {contains: b}", "does not go with checks"),
        ("tasks: [{id: a, skill: write, do: Write.}]", "does not go with tasks"),
        ("source_weights: {a: much}", "source_weights.a: must be a number"),
        ("source_weights: [a]", "source_weights: must hold named fields"),
    ],
)
def test_what_makes_no_sense_in_a_check_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"check_document: a.md\n{text}")
