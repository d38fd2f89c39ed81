import base64
import json
import pickle
import random
import string
from pathlib import Path
from urllib.parse import quote

import pytest
from dotenv import dotenv_values as reference_values

from kale_ext.masking.holes import Source
from kale_ext.masking.names import masked_parameters
from kale_ext.masking.search import CHUNK_BYTES
from kale_ext.masking.secrets import Secrets
from kale_ext.masking.sources import dotenv_values, is_secret_value
from kale_ext.store.blobs import Blobs, MissingBlobError
from kale_ext.store.logs import read_text
from kale_ext.store.masked_logs import mask_log

TOKEN = "k3y-9f8e7d6c-5b4a"


def secrets_of(token=TOKEN, key="key"):
    secrets = Secrets(Path(), {"WEATHER": token}, key)
    secrets.add_variable("WEATHER", is_used=True)
    return secrets


@pytest.mark.parametrize(
    ("name", "value", "counts"),
    [
        ("WEATHER", "plainwords", True),
        ("WEATHER", "hunter2", True),
        ("DB_PASS", "secret", True),
        ("PIN_SECRET", "123456", True),
        ("MODE", "dev", False),
        ("MODE", "production", False),
        ("PORT", "8080", False),
        ("DAY", "2025-01-31", False),
        ("DEVICE", "cuda:0", False),
        ("DATA", str(Path(__file__).parent), False),
        ("OUT", str(Path(__file__).with_name("not-yet.csv")), False),
        ("HOSTNAME", "a1b2c3d4e5f6", False),
        ("METRIC", "accuracy", False),
        ("TARGET_COLUMN", "SalePrice", False),
        ("MODEL_NAME", "meta-llama/Llama-2-7b", False),
        ("AWS_REGION", "us-east-1", False),
        ("DATA_FILE", "nowhere/rows.csv", False),
        ("MODEL_NAME", TOKEN, True),
        ("MODEL", "plainlowercasewordsonly", True),
        ("PROJECT", "xKqRmZtPwL", True),
        ("API_KEY_MODEL", "accuracy", True),
        ("GITHUB_TOKEN", "abcdefgh", True),
    ],
)
def test_a_variable_that_the_notebook_reads_counts_unless_it_is_ordinary(name, value, counts):
    assert is_secret_value(name, value, is_used=True) is counts


def test_only_secret_parameters_are_masked():
    plain = {
        "pad_token": "<pad>",
        "PRIMARY_KEY": "customer_id",
        "max_tokens": 9,
        "password": "",
        "auth": True,
    }
    given = {"apiKey": "x", "url": "mysql://me:pw@db/x", "db": {"host": "h", "password": 1234}}
    assert masked_parameters(plain | given) == plain | {
        "apiKey": "[secret]",
        "url": "[secret]",
        "db": {"host": "h", "password": "[secret]"},
    }


@pytest.mark.parametrize(
    ("name", "value", "counts"),
    [
        ("api_key_colab", "swordfish", True),
        ("token_service_account", "swordfish", True),
        ("passcode", "swordfish", True),
        ("webhook_url", "https://hooks.slack.com/services/T0/B0/q8Zr3Kd9Lm2Xv7Bn5Tc1", True),
        ("auth_method", "kerberos", False),
        ("token_pattern", "[a-z]+ing", False),
        ("token_columns", "title,body", False),
        ("password_filename", "db.txt", False),
        ("DATE_KEY", "order_date", False),
    ],
)
def test_a_parameter_is_secret_by_the_whole_words_of_its_name(name, value, counts):
    assert masked_parameters({name: value}) == {name: "[secret]" if counts else value}


@pytest.mark.parametrize(
    ("given", "password"),
    [
        ("postgresql://ada:p%40ss%2Fw%27rd@db/sales", "p@ss/w'rd"),
        ("https://db/sales?password=two+words%21", "two words!"),
        (json.dumps({"user": "ada", "password": "swordfish"}), "swordfish"),
        (json.dumps({"private_key": "BEGIN\nMIIEvQIB\nEND\n"}), "BEGIN\nMIIEvQIB\nEND\n"),
        ("ada:swordfish7", "swordfish7"),
    ],
)
def test_a_password_that_code_takes_out_of_a_secret_is_masked_and_comes_back(tmp_path, given, password):
    assert secrets_of(given).masked_text(f"ada {[password]}").replace('"', "'") == "ada ['[secret]']"
    login = base64.b64encode(f"me:{password}".encode())
    data = pickle.dumps([password, login])
    digest = Blobs([tmp_path], secrets_of(given)).put(data)
    stored = (tmp_path / digest).read_bytes()
    assert password.encode() not in stored
    assert login not in stored
    assert Blobs([tmp_path], Secrets(Path(), {"WEATHER": given}, "key")).read(digest) == data


def test_a_dotenv_file_is_read_as_python_dotenv_reads_it(tmp_path):
    text = "# A=comment\r\nB=bare value  # remark\r\n"
    text += """export C = 'it\\'s'\nD="two\nlines\\n\\"x\\""\nE=a#b=c\nF=\n"""
    (tmp_path / ".env").write_text(text, newline="")
    assert dict(dotenv_values(text.encode())) == reference_values(tmp_path / ".env")


@pytest.mark.parametrize("seed", range(40))
def test_any_value_is_stored_without_its_secret_and_comes_back_whole(tmp_path, seed):
    draw = random.Random(seed)
    token = "".join(draw.choices(string.ascii_letters + "0123456789+/&'\"\\é* ", k=draw.randint(10, 60)))
    noise = draw.randbytes(draw.randint(0, 5))
    forms = [
        token,
        f"Bearer {token}{token}",
        quote(token),
        json.dumps(token),
        token.encode("utf-32"),
        repr(token),
    ]
    encoded = base64.b64encode(noise + token.encode() + noise)
    data = pickle.dumps(
        [*draw.sample(forms, 3), encoded, bytes(draw.choice([0, CHUNK_BYTES - 20])), token[::]]
    )
    digest = Blobs([tmp_path], secrets_of(token)).put(data)
    stored = (tmp_path / digest).read_bytes()
    assert token.encode() not in stored
    assert encoded not in stored
    fresh = Blobs([tmp_path], Secrets(Path(), {"WEATHER": token}, "key"))
    assert fresh.read(digest) == fresh.map(digest) == data


def test_a_blob_is_not_filled_with_another_secret_and_its_digest_depends_on_the_key(tmp_path):
    data = f"Bearer {TOKEN}".encode()
    digest = Blobs([tmp_path], secrets_of()).put(data)
    other = secrets_of(TOKEN.replace("9", "0"))
    with pytest.raises(MissingBlobError, match="environment variable WEATHER"):
        Blobs([tmp_path], other).read(digest)
    assert digest != Blobs([tmp_path], other).put(data.replace(b"9", b"0"))
    assert digest != Blobs([tmp_path], secrets_of(key="another")).put(data)


def test_a_key_that_a_table_cuts_short_is_masked_as_far_as_it_goes():
    assert secrets_of().masked_text(f"0  {TOKEN[:14]}...\nk3y-") == "0  [secret]...\nk3y-"


def test_a_log_keeps_its_offsets_and_any_range_of_it_can_be_made_whole(tmp_path):
    log, text = tmp_path / "stdout.log", "." * (CHUNK_BYTES - 5) + f"{TOKEN} ***** {TOKEN}\n"
    log.write_text(text)
    mask_log(log, secrets_of())
    assert log.read_text() == text.replace(TOKEN, "*" * len(TOKEN))
    assert read_text(log, CHUNK_BYTES - 6, len(text)) == ".[secret] ***** [secret]\n"
    assert read_text(log, CHUNK_BYTES, len(text) - 4, secrets_of()) == text[CHUNK_BYTES:-4]


def test_a_placeholder_is_not_masked():
    secrets = Secrets(Path(), {})
    secrets.add_parameters([("db_password", "'password'")])
    assert secrets.masked_text("wrong password") == "wrong password"


def test_a_secret_of_several_lines_keeps_the_lines_numbers():
    secrets = Secrets(Path(), {})
    secrets.add("first line\nsecond line", Source("parameter", "private_key"))
    assert secrets.masked_text("a first line\nsecond line b") == "a [secret]\n b"


def test_a_well_known_token_is_masked_under_any_name():
    names = {"model": "hf_bert_base_uncased_v2", "run": "sk-learn-random-forest"}
    assert masked_parameters(names | {"hub": "hf_" + "aBcD" * 8}) == names | {"hub": "[secret]"}
