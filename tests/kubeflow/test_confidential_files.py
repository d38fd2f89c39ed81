"""Which files stay out of a package unless they are listed, and which must travel all the same."""

import base64
import gzip
import json
import os
import shutil
import stat

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.kubeflow.bundle import unpacking
from support.kfp_server import isolate, kfp_server
from support.notebooks import write_notebook
from support.pods import bundle_for

TOKEN = "q8Zr3Kd9Lm2Xv7Bn5Tc1"


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def project(tmp_path):
    """Writes files and a notebook that reads the first of them, and gives the pipeline."""

    def write(contents, **settings):
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        code = f"print(open({next(iter(contents))!r}).read())"
        return Pipeline.open(write_notebook(tmp_path, f"--- step:a\n{code}", **settings))

    return write


def why_left(pipeline):
    bundle = bundle_for(pipeline)
    assert bundle.files == []
    (found,) = (each for each in bundle.diagnostics if each.code == "file-missing")
    assert found.severity == "warning" and "'files' setting" in found.remedy
    return found.message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("site.ini", "[db]\nuser = ada\npassword = swordfish"),
        ("site.cfg", "[db]\nDB_PASS: two words"),
        ("site.yaml", "db:\n  - apiKey: abc"),
        ("site.yaml", "db:\n  password: |\n    swordfish"),
        ("pod.yaml", "env:\n- name: DB_PASSWORD\n  value: swordfish"),
        ("site.json", '{"db": {"client_secret":\n "swordfish"}}'),
        ("site.json", '{"password": 482913}'),
        ("site.toml", f'[hub]\ntoken = "{TOKEN}"'),
        ("site.xml", "<db><password>swordfish</password></db>"),
        ("site.properties", "db.url=postgresql://ada:swordfish@db/sales"),
        ("logins", "machine example.org\n login ada\n password swordfish"),
        ("logins", "db.example.org:5432:sales:ada:swordfish"),
        ("deploy.txt", "-----BEGIN OPENSSH PRIVATE KEY-----\nabc"),
        ("run.sh", "export PGPASSWORD=swordfish\npsql"),
        ("config.py", "DB_PASSWORD: str = 'swordfish'"),
        ("config.py", "import os\nP = os.getenv('DB_PASSWORD', 'swordfish')"),
        ("config.py", "connect(user='ada', passwd='swordfish')"),
        ("config.py", "get(url, auth=('ada', 'hunter22'))"),
        ("config.py", f"HEADERS = {{'Authorization': 'Bearer {TOKEN}'}}"),
        ("db.py", "connect('host=db user=ada password=swordfish')"),
        ("db.py", "connect('password=swordfish host=db')"),
        ("odbc.txt", "DRIVER={ODBC Driver 18};SERVER=db;UID=ada;PWD=swordfish;"),
        ("site.json", '{"url": "jdbc:postgresql://db/sales?user=ada&password=swordfish"}'),
        ("init.sql", "CREATE USER ada WITH\n  PASSWORD 'swordfish';"),
        ("init.sql", "alter user 'ada'@'%' identified by 'swordfish';"),
        ("init.sql", "CREATE OR REPLACE SECRET (TYPE s3, KEY_ID 'ada', SECRET 'swordfish');"),
        ("dump.sh", "mysqldump -u ada -pswordfish sales"),
        ("dump.sh", "mongodump --password swordfish"),
        ("users.csv", "name,password\nada,swordfish"),
        ("aws.csv", "id\nAKIAIOSFODNN7EXAMPLE"),
    ],
)
def test_a_file_with_credentials_travels_only_if_it_is_listed(project, name, text):
    assert f"{name} will not be in the pod: it holds credentials" in why_left(project({name: text}))
    assert bundle_for(project({name: text}, files=[name])).files == [name]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("site.ini", "[db]\npassword =\nuser = ada\npassword_file = /run/db"),
        ("site.yaml", "password: ${DB_PASSWORD}\nauth: basic\nmax_tokens: 512\napi_key_env: HUB\npass: null"),
        ("words.json", '[{"token": "the", "pad_token": "<pad>", "key": "age"}]'),
        ("words.csv", "token,tag\nthe,DT\npassword: reset it,NN"),
        ("notes.txt", "He lost his password: it was short.\nThe secret is salt."),
        (
            "config.py",
            "import os\npassword = os.environ['DB_PASSWORD']\nlogin(token=token2)\nSORT_KEY = 'day'",
        ),
        ("config.py", "URL = f'postgresql://{user}:{password}@db'\npassword = getpass('Password: ')"),
        ("db.py", "connect(host=host, password=password)\nconnect(f'user={user} password={password}')"),
        ("db.py", "parser.add_argument('--password', help='yours')\nurl = 'user=ada&password=' + password"),
        ("dump.sh", 'mysql -P3306 -u ada -p"$PW" sales\nmysql -p sales\nmongodump --password "$PW"'),
        ("init.sql", "create table users (password text default 'unset');\ncreate user a password '${PW}';"),
        ("README.md", "Set DATABASE_URL to postgresql://user:password@localhost/sales"),
        ("tokens.txt", "the\ncat"),
        ("model/special_tokens_map.json", '{"additional_special_tokens": ["<|reserved_special_token_10|>"]}'),
        pytest.param(
            "vocab.json", json.dumps({"password": 4821} | {f"w{n}": n for n in range(200)}), id="vocabulary"
        ),
        ("tokenize_text.py", "def split(text, token='word', password=None): pass"),
    ],
)
def test_a_file_that_only_speaks_of_credentials_travels(project, name, text):
    assert bundle_for(project({name: text})).files == [name]


def test_a_private_file_is_left_unless_all_files_are_private(project, tmp_path):
    pipeline = project({"data/rows.csv": "1"})
    tmp_path.chmod(0o700)
    assert bundle_for(pipeline).files == ["data/rows.csv"]
    (tmp_path / "data").chmod(0o700)
    assert "is in a private folder" in why_left(pipeline)
    (tmp_path / "data/rows.csv").chmod(0o600)
    assert "is private (mode 600)" in why_left(pipeline)
    os.umask(0o077)
    assert "is private" in why_left(pipeline)
    pipeline.path.chmod(0o600)
    assert bundle_for(pipeline).files == ["data/rows.csv"]


@pytest.mark.parametrize(
    ("rules", "name", "travels"),
    [
        ("site.ini", "site.ini", False),
        ("/db.yaml", "db.yaml", False),
        ("*.local.*", "db.local.json", False),
        ("conf/", "conf/db.json", False),
        ("local_settings.py", "local_settings.py", False),
        ("[\n# Secrets\n.env\nweather.txt", "weather.txt", False),
        ("*.ini\n!site.ini", "site.ini", True),
        ("# Secrets\n.env\ndata/", "data/rows.csv", True),
        ("# Secrets\n.env\n\nlabels.json", "labels.json", True),
        ("*.csv", "config.csv", True),
        ("models/*", "models/config.json", True),
        ("_version.py", "_version.py", True),
    ],
)
def test_git_ignores_some_files_as_secrets_and_others_as_data(project, rules, name, travels):
    pipeline = project({name: "sunny", ".gitignore": rules})
    assert bundle_for(pipeline).files == [name] if travels else "ignored by Git" in why_left(pipeline)


def test_a_token_under_a_plain_name_is_known_by_git_or_by_its_value(project, monkeypatch):
    assert "ignored by Git" in why_left(project({"hub.txt": TOKEN, ".git/info/exclude": "*.txt"}))
    assert "going by its name" in why_left(project({"tokens.dat": f"ada {TOKEN}"}))
    assert "the value of a secret" in why_left(project({"a.dat": f"x {TOKEN}", ".env": f"WEATHER={TOKEN}"}))
    monkeypatch.setenv("HUB_TOKEN", TOKEN[::-1])
    assert "the value of a secret" in why_left(project({"b.dat": f"x {TOKEN[::-1]}"}))


def test_an_encoded_secret_is_found(project):
    encoded = base64.b64encode(f"ada:{TOKEN}".encode()).decode()
    assert "the value of a secret" in why_left(project({"a.dat": encoded, ".env": f"WEATHER={TOKEN}"}))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
@pytest.mark.parametrize("inner", ["site.ini.gz", ".env.local", ".DS_Store"])
def test_an_archive_is_searched(project, tmp_path_factory, tmp_path, kind, inner):
    pipeline, source = project({"data.bin": ""}), tmp_path_factory.mktemp("source")
    (source / "rows.csv").write_text("a,b\n1,2\n")
    (source / inner).write_bytes(gzip.compress(b"password = swordfish" if "ini" in inner else b"a=1"))
    os.replace(shutil.make_archive(tmp_path / "data", kind, source), tmp_path / "data.bin")
    if inner == ".DS_Store":
        assert bundle_for(pipeline).files == ["data.bin"]
    else:
        assert inner.removesuffix(".gz") in why_left(pipeline)


def test_a_damaged_archive_travels_and_a_huge_one_is_left(project, tmp_path, monkeypatch):
    pipeline = project({"rows.csv.gz": ""})
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"1,2")[:-9])
    assert bundle_for(pipeline).files == ["rows.csv.gz"]
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(bytes(21_000_000), 9))
    assert bundle_for(pipeline).files == ["rows.csv.gz"]
    monkeypatch.setattr(unpacking, "MAX_UNPACKED_BYTES", 1_000_000)
    assert "unpacks to more" in why_left(pipeline)


@pytest.mark.parametrize("end", [None, -9])
def test_a_secret_is_found_across_pieces_and_in_a_damaged_archive(project, tmp_path, monkeypatch, end):
    monkeypatch.setattr(unpacking, "PIECE_BYTES", 1000)
    pipeline = project({"rows.csv.gz.gz": "", ".env": f"WEATHER={TOKEN}"})
    inner = gzip.compress(os.urandom(1500).hex().encode()[:2990] + TOKEN.encode() + bytes(5000))
    (tmp_path / "rows.csv.gz.gz").write_bytes(gzip.compress(inner)[:end])
    assert "has a file in it" in why_left(pipeline)


def test_listing_a_folder_does_not_list_the_credentials_in_it(project):
    files = {"data/rows.csv": "1", "data/.zarray": "{}", "data/db.ini": "password = swordfish"}
    assert bundle_for(project(files, files=["data"])).files == ["data/.zarray", "data/rows.csv"]


@pytest.mark.slow
def test_a_package_with_a_listed_confidential_file_is_private(project, tmp_path):
    compiled = project({"site.ini": "password = swordfish"}, files=["*.ini"]).compile(tmp_path / "out")
    assert compiled["files"] == ["site.ini"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "out").iterdir()} == {0o600}


@pytest.mark.slow
def test_a_listed_confidential_file_goes_only_to_a_host_that_the_user_names(project, tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    with kfp_server() as server:
        pipeline = project({"site.ini": "password = swordfish"}, files=["site.ini"], kfp_host=server.url)
        with pytest.raises(UsageError, match=r"confidential file site\.ini"):
            pipeline.submit()
        assert [request.path for request in server.requests] == ["healthz"]
        assert pipeline.submit(host=server.url).files == ["site.ini"]
