import io
from email.message import EmailMessage

import pytest
from PIL import Image

from gavel.agents.documents.passages import read


def mail(text="See below.", subject="Order"):
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(text)
    return message


def reading(message, name="a.eml"):
    return read(name, message if isinstance(message, bytes) else message.as_bytes())


def text_of(message, name="a.eml"):
    found = reading(message, name)
    assert (found.problem, found.warnings) == ("", ())
    return "\n".join(text for _, text in found.passages)


def test_headers_and_body_are_decoded_by_their_own_charsets():
    content = (
        b'From: "=?utf-8?q?Caf=C3=A9?=" <a@example.org>\nTo: B\xc3\xbcro <b@example.org>\n'
        b"Received: by a host\nSubject: =?iso-8859-2?q?=A3=F3?=\n =?iso-8859-2?q?d=BC?=\n"
        b"Content-Type: text/plain; charset=iso-8859-1\n"
        b"Content-Transfer-Encoding: quoted-printable\n\n14=\n80 =80\n"
    )
    assert text_of(content).split("\n") == [
        'From: "Café" <a@example.org>',
        "To: Büro <b@example.org>",
        "Subject: Łódź",
        "1480 €",
    ]


def test_the_body_is_read_once_as_html_and_a_logo_makes_no_noise():
    message, logo = mail("80 65 euros"), io.BytesIO()
    page = '<meta charset="koi8-r"><s>80</s> 65 €<blockquote type="cite">How much?</blockquote>'
    message.add_alternative(page, subtype="html")
    Image.new("RGB", (200, 60)).save(logo, "PNG")
    message.get_payload(1).add_related(logo.getvalue(), "image", "png", cid="<logo>")
    assert text_of(message) == "Subject: Order\n~~80~~ 65 €\n> How much?"


def test_flowed_lines_are_joined():
    content = b"Content-Type: text/plain; format=flowed\n\n> How \n> many?\nJust \n36.\n-- \nShop"
    assert text_of(content) == "> How many?\nJust 36.\n-- \nShop"


def test_attachments_are_read_and_an_unreadable_one_is_named():
    inner, message = mail("First text.", "Quote"), mail()
    inner.add_attachment("wood,boards\nłoza,36\n", "csv", filename="order.csv", charset="cp1250")
    message.add_attachment(b"%PDF-broken", "application", "pdf", filename="plan.pdf")
    message.add_attachment(inner)
    message.add_attachment("Last text.", disposition="inline")
    found = reading(message)
    assert found.passages[0].text.endswith("plan.pdf, unnamed.eml\nSee below.\nLast text.")
    assert found.passages[2].place == "attachment unnamed.eml, attachment order.csv, row 2"
    assert found.passages[2].text.endswith("wood: łoza | boards: 36")
    assert [each.split(":")[0] for each in found.warnings] == ["attachment plan.pdf is not read"]


def test_a_signature_is_passed_over_and_an_invitation_is_read():
    message = mail()
    message.add_alternative("SUMMARY:Audit", subtype="calendar")
    message.add_attachment(b"\0\1", "application", "pkcs7-signature", filename="smime.p7s")
    assert text_of(message).split("\n")[2:] == ["See below.", "SUMMARY:Audit"]


def test_the_plain_form_is_read_if_the_html_has_no_words():
    message = mail("Gate 4 at noon.")
    message.add_alternative('<img src="cid:flyer">', subtype="html")
    assert text_of(message) == "Subject: Order\nGate 4 at noon."


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        (b"Content-Type: application/pkcs7-mime\n\nAAAA", "encrypted (S/MIME)"),
        (b"Content-Type: multipart/encrypted; boundary=b\n\n--b\n\nA\n--b--", "encrypted (PGP)"),
        (b"\n-----BEGIN PGP MESSAGE-----\nAAAA", "encrypted (PGP)"),
    ],
)
def test_a_mail_that_cannot_be_opened_is_refused(rest, reason):
    assert reason in reading(b"Subject: Order\n" + rest).problem


@pytest.mark.parametrize(("body", "words"), [(b"A", "damaged"), (b"--b\n\nA", "cut short")])
def test_damage_is_named(body, words):
    found = reading(b"Subject: Order\nContent-Type: multipart/mixed; boundary=b\n\n" + body)
    assert words in found.warnings[0]


def test_depth_and_count_are_bounded(monkeypatch):
    nested = b"Subject: Again\nContent-Type: message/rfc822\n\n" * 30 + b"\nText"
    assert "nested over 20 deep" in reading(nested).warnings[0]
    monkeypatch.setattr("gavel.agents.documents.mail.MAX_PARTS", 10)
    assert "over 10 parts" in reading(nested).problem


def test_a_mailbox_numbers_its_messages():
    start = b"From a@example.org Tue Mar  3 09:00:00 2026\n"
    found = reading(b"".join(start + mail(text).as_bytes() for text in ("A", "B")), "a.mbox")
    assert found.passages[1] == ("message 2, paragraphs 1-2", "Subject: Order\nB")


def test_a_page_saved_as_one_file_uses_its_style_sheets():
    page = EmailMessage()
    page.set_content('<link rel=stylesheet href="css/a.css"><i>80</i> 65', subtype="html")
    where = ["Content-Location: https://example.org/css/a.css"]
    page.add_related("i { text-decoration: line-through }", subtype="css", headers=where)
    assert text_of(page, "a.mht") == "~~80~~ 65"
