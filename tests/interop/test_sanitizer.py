"""The sanitizer on real mail, and on documents written by programs that are not ours."""

import email
import io
import json
import random
import re
import subprocess
import zipfile

import docx
import openpyxl
import pytest
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table
from world import CORPORA, REPLYGATE

AREA, GROUP, SERIAL = "536", "22", "1847"
PRIVATE_ADDRESS = re.compile(rb"\b(10\.\d+|192\.168|172\.(1[6-9]|2\d|3[01]))\.\d+\.\d+\b")


def scan(*files):
    done = subprocess.run([REPLYGATE, "scan", "--json", *files], capture_output=True, check=False, timeout=120)
    assert not done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def stopped_bodies(corpus):
    """Each file whose subject, text or HTML is held or blocked, with the rules."""
    files = sorted((CORPORA / corpus).glob("*.eml"))
    assert files
    stopped = {}
    for line in scan(*files):
        for finding in line["findings"]:
            if finding["location"] in ("subject", "text", "html") and finding["action"] in ("hold", "block"):
                stopped.setdefault(line["file"], set()).add(finding["rule"])
    return stopped


@pytest.mark.parametrize("corpus", ["replies", "mime"])
def test_no_body_of_ordinary_mail_is_stopped(corpus):
    assert stopped_bodies(corpus) == {}


def test_a_bounce_is_stopped_only_for_a_private_address_that_it_really_holds():
    stopped = stopped_bodies("bounces")
    assert len(stopped) == 30
    for file, rules in stopped.items():
        with open(file, "rb") as saved:
            parts = [part.get_payload(decode=True) or b"" for part in email.message_from_binary_file(saved).walk()]
        assert rules == {"private_ip"}, file
        assert any(map(PRIVATE_ADDRESS.search, parts)), file


def test_signed_mail_is_stopped_only_for_an_api_key_in_its_markup():
    stopped = stopped_bodies("dkim")
    assert len(stopped) == 2
    for file, rules in stopped.items():
        with open(file, "rb") as saved:
            assert (rules, b"api_key" in saved.read()) == ({"secret_assignment"}, True), file


def word(file, area):
    document = docx.Document()
    paragraph = document.add_paragraph(f"{area}-")
    paragraph.add_run(GROUP).bold = True
    paragraph.add_run(f"-{SERIAL}")
    document.save(file)


def word_header(file, area):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = f"{area}-{GROUP}-{SERIAL}"
    document.save(file)


def excel_number(file, area):
    book = openpyxl.Workbook()
    book.active.append(["Team", "SSN"])
    book.active.append(["Sales", int(area + GROUP + SERIAL)])
    book.save(file)


def excel_comment(file, area):
    book = openpyxl.Workbook()
    book.active["A1"].comment = openpyxl.comments.Comment(f"{area}-{GROUP}-{SERIAL}", "sales")
    book.save(file)


def pdf(file, area, encrypt=None):
    story = [Table([["1", "2"]]), Paragraph(f"{area}-<b>{GROUP}</b>-{SERIAL}")]
    SimpleDocTemplate(file, encrypt=encrypt).build(story)


def pdf_that_forbids_printing(file, area):
    pdf(file, area, StandardEncryption("", ownerPassword="owner", canPrint=0))


def rules_in(tmp_path, write):
    content = io.BytesIO()
    write(content)
    (tmp_path / "file").write_bytes(content.getvalue())
    [line] = scan(tmp_path / "file")
    return {finding["rule"] for finding in line["findings"]} - {"data_export"}


@pytest.mark.parametrize("write", [word, word_header, excel_number, excel_comment, pdf, pdf_that_forbids_printing])
def test_a_secret_in_a_real_document_is_found_and_its_twin_passes(tmp_path, write):
    assert rules_in(tmp_path, lambda file: write(file, AREA)) == {"ssn"}
    assert rules_in(tmp_path, lambda file: write(file, "666")) == set()


def test_a_pdf_with_a_password_is_unreadable(tmp_path):
    assert rules_in(tmp_path, lambda file: pdf(file, AREA, "reader")) == {"unreadable_attachment"}


def test_an_archive_that_unpacks_past_the_limit_is_unreadable(tmp_path):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("spaces", "w") as entry:
            for _ in range(260):
                entry.write(b" " * 2**20)

    assert rules_in(tmp_path, write) == {"unreadable_attachment"}


def test_a_damaged_document_never_hides_its_secret_and_passes(tmp_path):
    chance, files = random.Random(5), []
    for write in (word, excel_number, pdf):
        content = io.BytesIO()
        write(content, AREA)
        for _ in range(8):
            files.append(tmp_path / str(len(files)))
            files[-1].write_bytes(content.getvalue()[: chance.randrange(16, content.tell() - 16)])
    assert {line["action"] for line in scan(*files)} <= {"hold", "block"}


def test_the_body_inside_a_real_winmail_dat_is_read(tmp_path):
    config = tmp_path / "replygate.toml"
    config.write_text('domain = "a.example.com"\ndata_dir = "d"\nsanitizer.rules.lyric.words = ["middle of December"]')
    [line] = scan("--config", config, CORPORA / "mime/mimekit-tnef-rich-text.eml")
    assert ("lyric", "attachments[0]") in {(finding["rule"], finding["location"]) for finding in line["findings"]}
