"""Where a question describes what it does not name."""

import re

import pytest

from gavel.agents.specialists.small_model.descriptions import descriptions


@pytest.mark.parametrize(
    "marked",
    [
        "Who leads the land where <the author of Emma> was born?",
        "When did <the city where Ada Lovelace was born> get a port?",
        "Who founded <the firm that built Concorde>?",
        "What runs through <the city Ada Lovelace left before her wedding>?",
        "Who was king when <the area where Ambridge is located> became a county?",
        "When did <the county containing Ambridge> get a railway?",
        "What is the capital of <the land where most coffee grows>?",
        "When did <Ada Lovelace's alma mater> open?",
        "Who rules <the country where the village of Ambridge is located>?",
        "When will <the firm that built Concorde> deliver the pumps?",
        "Does <the offer that Acme sent> include delivery?",
        "What price has <the firm that built Concorde> offered?",
        "Who is the author of Emma?",
        "What's included in the rent?",
        "What is the penalty for the tenant who pays late?",
    ],
)
def test_the_innermost_description_comes_first(marked):
    assert descriptions(re.sub("[<>]", "", marked))[:1] == re.findall("<(.*)>", marked)


def test_a_title_that_the_documents_have_stays_whole():
    question = "Who married the director of Dial M for Murder?"
    assert descriptions(question) == ["the director of Dial M"]
    assert descriptions(question, ["Dial M for Murder"]) == ["the director of Dial M for Murder"]


def test_a_long_run_of_capitals_ends():
    assert descriptions(f"Who signed the form {'Aa ' * 100}1?") == []
