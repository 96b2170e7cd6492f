import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from woodlot.errors import InvalidInputError
from woodlot.server.access import KEY_FILE, AccessSettings, accepted_keys

WIDE = AccessSettings(host="0.0.0.0")


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.0.1", "::1", "localhost"])
def test_loopback_needs_no_key(host, tmp_path):
    assert accepted_keys(AccessSettings(host=host), tmp_path) == {}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "192.0.2.1", "localhost.example"])
def test_any_other_address_gets_a_private_key_that_lasts(host, tmp_path):
    (key,) = accepted_keys(AccessSettings(host=host), tmp_path)
    assert len(key) > 40
    assert accepted_keys(AccessSettings(host=host), tmp_path) == {key: "admin"}
    assert key == (tmp_path / KEY_FILE).read_text().strip()
    assert stat.S_IMODE((tmp_path / KEY_FILE).stat().st_mode) == 0o600


def test_replicas_that_start_together_agree(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: tuple(accepted_keys(WIDE, tmp_path / "new")), range(8)))) == 1
    assert [path.name for path in (tmp_path / "new").iterdir()] == [KEY_FILE]


def test_running_open_takes_a_setting_and_never_overrides_a_key(tmp_path):
    assert accepted_keys(AccessSettings(host="0.0.0.0", allow_anonymous=True), tmp_path) == {}
    assert accepted_keys(AccessSettings(allow_anonymous=True, api_key="secret\n"), tmp_path) == {"secret": "admin"}


def test_an_empty_key_file_does_not_open_the_server(tmp_path):
    (tmp_path / KEY_FILE).write_text("\n")
    with pytest.raises(InvalidInputError, match="no usable key"):
        accepted_keys(WIDE, tmp_path)


@pytest.mark.parametrize("key", ["", " ", "two words", "clé"])
def test_a_key_must_fit_in_a_header(key):
    with pytest.raises(ValidationError, match="printable ASCII"):
        AccessSettings(api_key=key)
