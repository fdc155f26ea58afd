"""Kinds and delivery reports, on mail from many servers and providers."""

import re

import pytest
from reading import read_corpus

PLAIN_ADDRESS = re.compile(r"[^@\s]+@[\w-]+(\.[\w-]+)+")


@pytest.fixture(scope="module")
def cases():
    return read_corpus("bounces")


def test_at_least_406_of_408_get_the_right_kind(cases):
    allowed = {"not_bounce": {"reply", "auto_reply"}}
    wrong = [
        name
        for name, expected, message in cases
        if message["kind"] not in allowed.get(expected["kind"], {expected["kind"]})
    ]
    assert len(cases) == 408
    assert len(wrong) <= 2, wrong


def test_nothing_else_is_called_a_bounce(cases):
    assert [name for name, expected, message in cases if message["kind"] == "bounce" != expected["kind"]] == []


def test_status_and_recipient_are_those_of_the_delivery_status_part(cases):
    for name, expected, message in cases:
        if not expected["recipients"]:
            continue
        recipients = message["report"]["recipients"]
        assert len(recipients) == len(expected["recipients"]), name
        for ours, theirs in zip(recipients, expected["recipients"], strict=True):
            if theirs["status"]:
                assert ours["status"] == theirs["status"], name
            if theirs["action"] in ("failed", "delayed"):
                assert ours["action"] == theirs["action"], name
            # A few name a file or a host, which is no address.
            if PLAIN_ADDRESS.fullmatch(theirs["final_recipient"] or ""):
                assert (ours["address"] or "").lower() == theirs["final_recipient"].lower(), name


def test_a_report_names_the_message_that_it_returns(cases):
    wrong = [
        name
        for name, expected, message in cases
        if expected["original_message_id"]
        and "report" in message
        and message["report"]["original_message_id"] != expected["original_message_id"]
    ]
    assert wrong == []
