import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netselectd.lab.addresses import IPV4, LOGIN_URL, PORTAL_URL
from netselectd.probe.portal import check_portal, login_url


def check(bench, url=PORTAL_URL):
    return bench.run(check_portal(bench.link, url, [IPV4]))


def test_a_portal_is_found_with_its_login_page(make_bench):
    bench = make_bench()
    free = check(bench)
    assert (free.captive, free.login_url) == (False, None)
    assert 500 < free.bytes < 2000
    bench.lab.portal("a")
    captive = check(bench)
    assert (captive.captive, captive.login_url) == (True, LOGIN_URL)


def test_only_a_portals_answers_count(make_bench):
    bench = make_bench()
    for reply, captive in [
        (b"HTTP/1.1 200 OK\r\n\r\nOut of credit", True),
        (b"HTTP/1.1 511 Log in\r\n\r\n", True),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", False),
        (b"HTTP/1.1 304 Same\r\n\r\n", None),
        (b"HTTP/1.1 429 Slow down\r\n\r\nplease", None),
        (b"HTTP/1.1 503 Busy\r\n\r\nsorry", None),
        (b"nonsense\r\n\r\n", None),
        (b"", None),
    ]:
        assert check(bench, bench.serve(reply)).captive is captive, reply
    bench.lab.remove_wire("a")
    assert check(bench).captive is None


@pytest.mark.parametrize(
    ("location", "expected"),
    [("/login", LOGIN_URL), ("", PORTAL_URL), ("javascript:pay()", PORTAL_URL)],
)
def test_where_to_log_in(location, expected):
    assert login_url(PORTAL_URL, location) == expected


@settings(derandomize=True)
@given(st.sampled_from(["", "//", "http://", "HTTP:"]), st.binary())
def test_a_login_address_is_always_plain_text_and_on_the_web(start, rest):
    url = login_url(PORTAL_URL, start + rest.decode("latin-1"))
    assert url.lower().startswith(("http:", "https:"))
    assert url.isascii() and url.isprintable() and not set(url) & set(" <>\"'`$\\")
