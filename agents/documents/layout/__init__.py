"""Text that has only a place on a page, as in a PDF or a scan, into lines and tables."""
