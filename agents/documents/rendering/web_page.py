"""One HTML file with its pictures inside."""

from html import escape

from gavel.agents.documents.rendering.document import Document
from gavel.agents.documents.rendering.pages import Pages, data_address, template

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_page(document: Document) -> bytes:
    pages = Pages(document)
    blocks = pages.blocks(lambda _, picture: (data_address(picture), picture))
    body = pages.written(blocks, "-t", "html5").decode()
    return (
        '<!DOCTYPE html>\n<html>\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(document.title)}</title>\n<style>\n{template('web_page.css')}</style>\n"
        f"</head>\n<body>\n{body}</body>\n</html>\n"
    ).encode()
