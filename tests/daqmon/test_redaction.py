import json
import re
from importlib.resources import files

import pytest

from daqmon.visit.support import known_secrets, own_settings, redacted


@pytest.mark.parametrize(
    "text",
    [
        "mailtos://cb1:hunter2@mail.example.net?to=duty@example.net",
        "tgram://123:hunter2/456 and jsons://hooks.example.net/hunter2",
        "https://prometheus:hun'ter2,hunter2@example.net",
        'said "PASSWORD: hunter2", then token="hunter2"',
    ],
)
def test_a_secret_that_is_not_known_is_hidden_by_its_form_and_json_stays_json(text):
    cleaned = json.loads(redacted(json.dumps({"message": text, "id": 7}), []))
    assert "ter2" not in cleaned["message"]
    assert cleaned["id"] == 7


def test_a_known_password_is_hidden_as_written_and_as_sent(tmp_path, monkeypatch):
    monkeypatch.setenv("DAQMON_PROMETHEUS", "https://me:p%40ss@example.net")
    (tmp_path / "serve.env").write_text("DAQMON_NOTIFY='json://h/abcdefgh12 mailto://h?pass=w0rd'\n")
    secrets = known_secrets(tmp_path / "daqmon.toml")
    assert redacted("refused p@ss, p%40ss, abcdefgh12 and w0rd", secrets) == "refused ***, ***, *** and ***"


def test_a_short_password_is_known_in_a_url_with_recipients(monkeypatch):
    urls = "mailtos://cb1:pw123@h?to=a@x.net mailtos://h?to=a@x.net;pass=w0rd json://h?+Key=Bearer%20abcdefgh12"
    monkeypatch.setenv("DAQMON_NOTIFY", urls)
    assert redacted("refused pw123, w0rd and abcdefgh12", known_secrets(None)) == "refused ***, *** and ***"


@pytest.mark.parametrize("before", ["mail]\n", "mail = {\n", 'note = """\n', "# a comment\N{LINE SEPARATOR}"])
def test_a_key_is_not_daqmons_own_where_it_may_belong_to_something_else(before):
    assert "hunter2" not in own_settings(f'{before}breaker = "hunter2"\n')


def test_a_configuration_keeps_its_own_settings_and_nothing_else():
    text = """breaker = "Bay #3 x = 1"  # hunter2
mail_login = "hunter2 # two"
"my pw" = "hunter2"
'module' = "Mod1"
others = [
  "hunter2",
]
Device = {module = "Mod1", pin = "hunter2"}
hunter2
[[Sensor]]
name = "A"
file = "hunter2"
[mail]
name = "hunter2"
breaker = '''
hunter2'''
[conditions]
temperature_range_c = [-5,  # hunter2
  40]
[limits
rest_noise_g = "hunter2"
"""
    assert own_settings(text).splitlines() == [
        'breaker = "Bay #3 x = 1"',
        'mail_login = "***"',
        '"my pw" = "***"',
        'module = "***"',
        *('others = "***"', "", ""),
        'Device = {module = "Mod1", pin = "***"}',
        "# *** (not valid TOML)",
        *("[[sensor]]", 'name = "A"', 'file = "***"'),
        *("[mail]", 'name = "***"', 'breaker = "***"', ""),
        *("[conditions]", "temperature_range_c = [-5, 40]", ""),
        *("# *** (not valid TOML)", 'rest_noise_g = "***"'),
    ]


def test_every_documented_key_is_kept():
    example = files("daqmon").joinpath("example.toml").read_text(encoding="utf-8")
    example = re.sub(r"(?m)^# (\w+ = |\[\[)", r"\1", example)
    assert "***" not in own_settings(example)
    assert "sensitivity_mv_per_g = 20.0" in own_settings(example)
