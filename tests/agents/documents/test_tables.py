import pytest

from gavel.agents.documents.delimited import read_csv
from gavel.agents.documents.markdown import markdown_lines
from gavel.agents.documents.tables import table_lines

HARVEST = (
    "Crop: Beans | Spring Planned: 120 | Spring Picked: 118 | "
    "Autumn Planned: 90 | Autumn Picked: 97"
)


def lines(rows, header_rows=0):
    """Rows are separated by slashes with spaces round them, and cells by commas."""
    grid = [row.split(",") for row in rows.split(" / ")]
    return [line.text for line in table_lines(grid, header_rows=header_rows)]


def csv_lines(text):
    return "\n".join(passage.text for passage in read_csv(text.replace(" / ", "\n"))).split("\n")


@pytest.mark.parametrize("header_rows", [0, 1, 2])
@pytest.mark.parametrize(
    "header",
    [
        "Crop,Spring,Spring,Autumn,Autumn / Crop,Planned,Picked,Planned,Picked",
        ",Spring,Spring,Autumn,Autumn / Crop,Planned,Picked,Planned,Picked",
        "Crop,Spring,,Autumn, / ,Planned,Picked,Planned,Picked",
        ",Spring,,Autumn, / Crop,Planned,Picked,Planned,Picked",
    ],
)
def test_a_groups_name_is_joined_to_the_names_beneath_it(header, header_rows):
    table = f"{header} / Beans,120,118,90,97"
    assert lines(table, header_rows) == [
        "Crop | Spring Planned | Spring Picked | Autumn Planned | Autumn Picked",
        HARVEST,
    ]
    assert csv_lines(f"Harvest,,,, / {table}")[-1] == HARVEST


@pytest.mark.parametrize(
    ("table", "last"),
    [
        (
            "Area,Sales,Sales / Area,2025,2026 / East,5,6",
            "Area: East | Sales 2025: 5 | Sales 2026: 6",
        ),
        (",Sales,Sales / Area,2025,2026 / East,5,6", "Area: East | Sales 2025: 5 | Sales 2026: 6"),
        ("Area,Sales, / ,2025,2026 / East,5,6", "Area: East | Sales 2025: 5 | Sales 2026: 6"),
        (
            ",2025,,2026,, / Area,Q1,Q2,Q1,Q2,Total / East,1,2,3,4,10",
            "Area: East | 2025 Q1: 1 | 2025 Q2: 2 | 2026 Q1: 3 | 2026 Q2: 4 | Total: 10",
        ),
        (
            ",In,,Out, / Area,Web,Shop,Rent,Pay / East,1,2,3,4",
            "Area: East | In Web: 1 | In Shop: 2 | Out Rent: 3 | Out Pay: 4",
        ),
        ("Item,Size,Size / Item,38,40 / Coat,5,6", "Item: Coat | Size 38: 5 | Size 40: 6"),
        (
            "Who,Home,,Job / ,Street,Town, / Bo,Main,Oslo,Cook",
            "Who: Bo | Home Street: Main | Home Town: Oslo | Job: Cook",
        ),
        (
            ",A,A,A,A / ,In,In,Out,Out / Day,am,pm,am,pm / Mon,1,2,3,4",
            "Day: Mon | A In am: 1 | A In pm: 2 | A Out am: 3 | A Out pm: 4",
        ),
        (
            ",A,,,,B,,, / ,In,,Out,,In,,Out, / Day,x,y,x,y,x,y,x,y / Mon,1,,,,,,,8",
            "Day: Mon | A In x: 1 | B Out y: 8",
        ),
        ("Item,Mass,Price / ,kg,EUR / Tea,3,4", "Item: Tea | Mass kg: 3 | Price EUR: 4"),
    ],
)
def test_headers_of_several_rows(table, last):
    assert lines(table)[-1] == csv_lines(table)[-1] == last


@pytest.mark.parametrize(
    ("table", "last"),
    [
        ("Herb,Bed, / Dill,South,dry / Mint,North,wet", "Herb: Mint | Bed: North | wet"),
        (
            "Herb,Bed / Dill,South, / Sage,East,dry / Mint,North,wet",
            "Herb: Mint | Bed: North | wet",
        ),
        (",Bed,Soil / Dill,South,dry / Mint,North,wet", "Mint | Bed: North | Soil: wet"),
        ("Herb,,Soil / Dill,South,dry / Mint,North,wet", "Herb: Mint | North | Soil: wet"),
        (",Bed,Soil, / Dill,S,dry,a / Mint,N,wet,b", "Mint | Bed: N | Soil: wet | b"),
        ("Tool,Count,, / Rake,4,a,b / Saw,1,c,d / Hoe,2,,e", "Tool: Hoe | Count: 2 | column 4: e"),
        ("Tool,Count, / Rake,n/a,lost / Hoe,2,new", "Tool: Hoe | Count: 2 | new"),
        ("Tool,2025,2026, / Rake,4,5,old / Hoe,2,3,new", "Tool: Hoe | 2025: 2 | 2026: 3 | new"),
        ("Name,Name,Town / Al,Ek,Rome / Bo,Li,Oslo", "Name: Bo | Name (2): Li | Town: Oslo"),
        ("By,Bo / Tool,Shelf,Count / Hoe,C,2", "Tool: Hoe | Shelf: C | Count: 2"),
        ("By:,Bo / Herb,Bed,Soil / Mint,North,wet", "Herb: Mint | Bed: North | Soil: wet"),
        ("On,2026-03-01 / Herb,Bed,Soil / Mint,N,wet", "Herb: Mint | Bed: N | Soil: wet"),
        ("By,Bo / , / Herb,Bed,Soil / Mint,North,wet", "Herb: Mint | Bed: North | Soil: wet"),
        ("Shed,,May / Tool,Shelf,Count / Hoe,C,2", "Tool: Hoe | Shelf: C | Count: 2"),
        (",,Tool,Shelf,Count / ,,Hoe,C,2", "Tool: Hoe | Shelf: C | Count: 2"),
        ("Room,Floor, / Hall,Ground,big / Lab,1,warm", "Room: Lab | Floor: 1 | warm"),
        (
            "Town,, / Oslo,North,cold / Rome,South,warm",
            "Town: Rome | column 2: South | column 3: warm",
        ),
        ("Towns,, / Name,Side,Air / Rome,South,warm", "Name: Rome | Side: South | Air: warm"),
        ("By,Bo / Name,Side,Air / Rome,South,warm", "Name: Rome | Side: South | Air: warm"),
        ("Task,Yes,N/A / Oil,x, / Tyres,,x", "Task: Tyres | N/A: x"),
        ("Plan,30 days,90 days / Gold,5,12", "Plan: Gold | 30 days: 5 | 90 days: 12"),
    ],
)
def test_the_header_is_found_with_columns_unnamed_and_rows_above_it(table, last):
    assert lines(table)[-1] == csv_lines(table)[-1] == last


@pytest.mark.parametrize(
    "table",
    [
        "tea,,3 / rum,4,5",
        "2026-01-05,Dill,South / 2026-01-06,Mint,North",
        "Flour,12.5 kg,dry / Oats,4 kg,wet",
        "A-101,Dill,South / A-102,Mint,North",
        "Name:,Bo,Town:,Oslo / Job:,Cook,Team:,Red",
    ],
)
def test_data_is_not_taken_for_a_header(table):
    assert lines(table) == csv_lines(table) == table.replace(",", " | ").split(" / ")


@pytest.mark.parametrize("header_rows", [0, 1, 2, 6])
def test_a_cell_across_the_table_names_no_column(header_rows):
    table = "Shed,Shed,Shed / Tool,Old,New / Hand,Hand,Hand / Hoe,2,3 / Tool,Old,New / 1,1,1"
    assert lines(table, header_rows) == [
        "Shed",
        "Tool | Old | New",
        "Hand",
        "Tool: Hoe | Old: 2 | New: 3",
        "Tool | Old | New",
        "Tool: 1 | Old: 1 | New: 1",
    ]


def test_what_the_file_marks_as_header_is_one():
    assert lines("Size,38,40 / Coat,5,6", 1)[-1] == "Size: Coat | 38: 5 | 40: 6"
    assert lines("Name,Bo / Age,40") == ["Name | Bo", "Age | 40"]
    assert lines("Item,Unit,Line / name,price,sum / Tea,3,6", 2)[-1] == (
        "Item name: Tea | Unit price: 3 | Line sum: 6"
    )


def test_names_down_the_side_of_a_sheet_make_no_header():
    form = "Customer,Acme / Town,Oslo / Order,1042 / Due,2026-03-01"
    assert csv_lines(form) == form.replace(",", " | ").split(" / ")
    assert csv_lines("Item,EUR / Tea,3 / Rum,4 / Oil,5")[-1] == "Item: Oil | EUR: 5"


def test_columns_merged_in_every_row_are_one():
    assert lines("Item,Item,Bed,EUR / Tea,Tea,A,3")[-1] == "Item: Tea | Bed: A | EUR: 3"


def test_a_name_is_repeated_without_its_address_and_keeps_its_end():
    group = "x" * 150
    table = f"Town <https://example.org>,{group},{group} / ,Old,New / Oslo,1,2"
    assert lines(table, 2)[-1] == f"Town: Oslo | {'x' * 49} Old: 1 | {'x' * 49} New: 2"


@pytest.mark.parametrize("delimiter", [";", "\t", "|"])
@pytest.mark.parametrize("top", ["", "Sales, 2026\n\n", "Sales;;\n", "Author;Bo\n\n"])
def test_csv_cells_keep_their_column_names(delimiter, top):
    rows = "".join(f"Smith, {n};;{n},50\n" for n in range(100))
    *_, (place, last) = read_csv(f"{top}name;city;EUR\n{rows}".replace(";", delimiter))
    assert place.endswith(f"-{101 + top.count(chr(10))}")
    assert "name | city | EUR\n" in last
    assert last.endswith("name: Smith, 99 | EUR: 99,50")


def test_csv_of_other_shapes():
    assert [*read_csv("name\nLee, Bo\nAl\nCy")] == [("lines 1-4", "name\nLee, Bo\nAl\nCy")]
    assert csv_lines('a,b\n"x, ""y""\nz",2')[-1] == 'a: x, "y" z | b: 2'
    assert csv_lines("sep=;\na,x;b\n1;2")[-1] == "a,x: 1 | b: 2"
    assert [*read_csv('a,b\n"open,1\nx,2')] == [("lines 1-3", 'a,b\n"open,1\nx,2')]
    assert [*read_csv("size,38,40\n" + "coat,1,2\n" * 200)][-1][1].startswith("(row 1: size | 38")


@pytest.mark.parametrize("row", ["Cy,Red,absent", "Cy,Blue,Absent"])
def test_an_empty_row_and_a_word_among_figures_begin_no_table(row):
    table = f"Name,Team,Score / Al,Red,3 / ,, / {row} / Di,Blue,5"
    assert csv_lines(table)[-1] == "Name: Di | Team: Blue | Score: 5"


def test_a_second_table_has_its_own_title_and_header():
    assert [*read_csv("item,EUR\ntea,3\n\nStaff\n\nname,age\nBo,40\n\nAs of May")] == [
        ("row 2", "item | EUR\nitem: tea | EUR: 3"),
        ("rows 7-9", "Staff\nname | age\nname: Bo | age: 40\nAs of May"),
    ]


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(
    "title", ["Stock, May", '"Stock" in May', "Stock, north, May\nBy Al, Bo, Cy\nNet, in EUR, ok"]
)
def test_a_title_typed_as_prose_is_not_split(title, delimiter):
    table = "item,count\ntea,3\n".replace(",", delimiter)
    assert csv_lines(f"{title}\n{table}") == [
        *title.split("\n"),
        "item | count",
        "item: tea | count: 3",
    ]
    assert csv_lines("item, count\ntea,3\n")[-1] == "item: tea | count: 3"


@pytest.mark.parametrize("divider", ["| - | - |", "|:-|-:|", "|---|---|"])
def test_one_dash_makes_a_markdown_divider_but_only_under_the_header(divider):
    lines = markdown_lines(["| Name | Price |", divider, "| - | - |", "| Alder | 12 |"])

    assert [line.text for line in lines][2:] == ["Name: - | Price: -", "Name: Alder | Price: 12"]
