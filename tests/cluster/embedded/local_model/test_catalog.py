import pytest

from gavel.intake.settings import MODEL_VARIABLES, Settings
from gavel.protocols.errors import InputError


@pytest.fixture(autouse=True)
def no_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (*MODEL_VARIABLES, "GAVEL_CONFIG"):
        monkeypatch.delenv(name, raising=False)


def test_a_local_name_wins_over_keys_and_configured_models(tmp_path, monkeypatch):
    assert Settings().local_model is None
    monkeypatch.setenv("OPENAI_API_KEY", "sk-unused")
    assert Settings(model="local:smollm3").config.models == {}
    (tmp_path / "gavel.toml").write_text('[models.strong]\nmodel = "big"')
    monkeypatch.setenv("GAVEL_MODEL", "local:smollm3")
    assert (Settings().local_model, Settings().config.models) == ("local:smollm3", {})
    assert list(Settings(model="strong").config.models) == ["strong"]


def test_an_unknown_local_name_is_a_mistake_unless_a_server_may_know_it(monkeypatch):
    with pytest.raises(InputError, match=r"'local:8b'\. Choose one of .*local:smollm3"):
        _ = Settings(model="local:8b").config
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:11434/v1")
    assert list(Settings(model="local:8b").config.models) == ["local:8b"]
