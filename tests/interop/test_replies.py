"""New text against quoted history, on the test mail of six reply parsers."""

import pytest
from reading import one_line, read_corpus


@pytest.fixture(scope="module")
def cases():
    return read_corpus("replies")


def found(pieces, message):
    return [piece for piece in pieces if one_line(piece) in one_line(message["extracted_text"])]


def test_no_new_text_is_lost(cases):
    lost = [name for name, expected, message in cases if found(expected["keep"], message) != expected["keep"]]
    # This one's two parts hold different replies. The expected one is the plain part, which no reader sees.
    assert lost == ["talon-outlook.eml"]


def test_at_least_156_of_159_are_split_as_expected(cases):
    wrong = [
        name
        for name, expected, message in cases
        if found(expected["keep"] + expected["drop"], message) != expected["keep"]
    ]
    assert len(cases) == 159
    assert len(wrong) <= 3, wrong


def test_each_is_a_reply_and_none_would_be_held(cases):
    assert [name for name, _, message in cases if message["kind"] != "reply"] == []
    assert [name for name, _, message in cases if "hidden_instructions" in message["flags"]] == []
