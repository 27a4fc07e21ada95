"""Rows at a table's ends that may be no data are kept and named."""

import pytest

from gavel.intake.tables import read_table

HEADER = "id,item,weight\n"
ROWS = '1,bolt,2.5\n2,nut,"1,200"\n3,pin,0.1\n4,cap,7\n'


@pytest.mark.parametrize(
    ("text", "count", "said"),
    [
        (HEADER + ROWS, 4, []),
        (HEADER + "1,a,1\n2,b,1\n3,c,2\n", 3, []),
        (HEADER + "0,gap,\n" + ROWS, 5, []),
        (HEADER + ",,kg\n" + ROWS, 5, ["units"]),
        (HEADER + ROWS + "Summe,,1209.6\n", 5, ["total"]),
        (HEADER + ",,kg\n" + ROWS + ",,1209.6\n", 6, ["units", "total"]),
        (f"```csv\n{HEADER}{ROWS}```\n", 5, ["above the header", "no letter"]),
    ],
)
def test_a_row_that_may_be_no_data_is_kept_and_named(tmp_path, text, count, said):
    (path := tmp_path / "t.csv").write_text(text)
    assert len(list(read_table(path.name, path, "", remarks := []))) == count
    assert all(words in remark for words, remark in zip(said, remarks, strict=True))
