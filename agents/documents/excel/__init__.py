"""Excel workbooks, with values as the sheet shows them, but never rounded."""

from gavel.agents.documents.excel.xls import read_other_workbook
from gavel.agents.documents.excel.xlsx import read_excel

__all__ = ["read_excel", "read_other_workbook"]
