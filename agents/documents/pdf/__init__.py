"""PDF files, read through pdfium."""

from gavel.agents.documents.pdf.document import page_picture, read_pdf

__all__ = ["page_picture", "read_pdf"]
