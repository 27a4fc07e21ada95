"""No dollar budget is shown that is not kept, and none that is asked for is ignored."""

import pytest

from support.cli import Gavel

MODEL = '[models.{}]\nbase_url = "http://127.0.0.1:9/v1"\nmodel = "home-made"\n'
UNPRICED = MODEL.format("own")
PRICED = MODEL.format("paid") + "input_usd_per_mtok = 1\noutput_usd_per_mtok = 2\n"
EMBEDDINGS = '[memory]\nembeddings = "endpoint"\nembedding_model = "vectors"\n'


@pytest.mark.parametrize(
    ("config", "name"), [(UNPRICED, "own"), (PRICED + UNPRICED, "own"), (PRICED, None)]
)
def test_the_budget_is_in_dollars_only_if_every_model_has_a_price(tmp_path, config, name):
    gavel = Gavel(tmp_path)
    gavel.write("gavel.toml", config)
    submitted = gavel("submit", "hi")
    id = submitted.out.strip()
    for said in (submitted.err, gavel("status", id).out, gavel("trace", id).out):
        (line,) = (line for line in said.splitlines() if "Budget:" in line)
        assert ("2,000,000 tokens, 60 min" if name else "$5.00, 60 min") in line
        assert ("$" in line, f"no known price for {name}" in line) == (not name, bool(name))


@pytest.mark.parametrize(
    ("words", "config", "fix"),
    [
        ("run hi --budget-usd 1", PRICED + UNPRICED, "in [models.own]"),
        ("run hi --budget-usd 1", PRICED + EMBEDDINGS, "embedding_usd_per_mtok"),
        ("run hi", f"{UNPRICED}[limits]\nday_usd = 20", "in [models.own]"),
        ("submit hi", f"{UNPRICED}[limits]\nuser_day_usd = 20", "in [models.own]"),
        ("submit hi", f"{UNPRICED}[limits]\ngoal_usd = 20", "in [models.own]"),
    ],
)
def test_a_dollar_cap_that_cannot_be_kept_is_refused_at_once(tmp_path, words, config, fix):
    gavel = Gavel(tmp_path)
    gavel.write("gavel.toml", config)
    ran = gavel(*words.split())
    assert (ran.code, fix in ran.err) == (2, True), ran
    assert not (gavel.home / "nats").exists()
