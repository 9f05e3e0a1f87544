"""Schema inference for data.tables."""

import gzip
import re

import polars as pl
import pytest

from kgebert import KgebertError
from kgebert.api.validation import check_graph
from kgebert.base.inflection import singularize_noun
from kgebert.pipeline.graph.tables.column_words import split_words
from kgebert.pipeline.graph.tables.reader import read_tables
from kgebert.pipeline.io.input_paths import get_identities
from kgebert.pipeline.settings import DataSettings

SHOP = {
    "Employees.csv": "EmployeeID,FirstName,LastName,Title,ReportsTo\n1,Ann,Lee,Chief,\n"
    "2,Bo,Roy,Clerk,1\n3,Cy,Fox,Clerk,2",
    "customers.csv": "customer_id,company_name,contact_name,SupportRepId\nAB,Abbot Ltd,Di,2\nCO,Cobb & Co,Ed,3",
    "shippers.csv": "id,name\n1,Swift\n2,Steady\n3,Slow",
    "products.csv": "id,product_name,price,discontinued,stock\n1,Tea,$2.50,0,1\n2,Jam,$4,1,0\n3,Oat,$1,0,1",
    "orders.csv": "order_id,customer_id,customer_name,ship_via,order_date\n7,AB,Abbot Ltd,1,2021-03-04 00:00:00.000\n"
    "8,CO,Cobb & Co,3,NULL",
    "order_items.csv": "order_id,product_id,quantity\n7,1,2\n7,2,3\n8,1,1",
    "product_shipper.csv": "shipper_id,product_id,last_update\n1,2,2020-01-01\n9,1,2020-01-01\n,1,2020-01-01\n2,3,",
}
PEOPLE = "id,name\n1,Ann\n2,Bo\n3,Cy"


@pytest.fixture
def write_tables(tmp_path):
    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path

    return write_files


@pytest.fixture
def read_facts(write_tables):
    """Return the set of "head|relation|tail" with display names."""

    def read_files(files, **overrides):
        graph_files = read_tables([write_tables(files)], overrides)
        names = dict(pl.concat(file.names for file in graph_files).reverse().iter_rows())
        for file in graph_files:
            file.count_used_rows()
        rows = [row for file in graph_files for row in file.triples.iter_rows()]
        labels = {relation: names.get(f"relation:{relation}", relation) for _, relation, _, _ in rows}
        return {f"{names[head]}|{labels[relation]}|{names.get(tail, tail)}" for head, relation, tail, _ in rows}

    return read_files


def test_a_shop_export_needs_no_settings(read_facts):
    facts = read_facts(SHOP)
    assert facts >= {
        "Cy Fox|reports to|Bo Roy",
        "Cy Fox|title|Clerk",
        "Abbot Ltd|support rep|Bo Roy",
        "Abbot Ltd|contact name|Di",
        "Jam|discontinued|true",
        "Jam|stock|0",
        "Jam|shipper|Swift",
        "order 7|customer|Abbot Ltd",
        "order 7|order date|2021-03-04",
        "order 8|ship via|Slow",
        "order item 7-2|instance of|order item",
        "order item 7-2|product|Jam",
        "order item 7-2|quantity|3",
    }
    assert len(facts) == 60


def test_check_reports_the_schema_and_accounts_for_every_row(write_tables):
    result = check_graph(write_tables(SHOP))
    assert result["classes"] == {"employee": 3, "customer": 2, "shipper": 3, "product": 3, "order": 2, "order item": 3}
    assert result["dropped"] == {"empty_key": 1, "unknown_key": 1}
    assert (result["rows_read"], result["rows_used"]) == (20, 18)
    (orders,) = [file for file in result["files"] if file["file"].endswith("orders.csv")]
    assert orders["columns"]["ship_via"] == "foreign key to shippers.id, as 'ship via'"
    assert orders["columns"]["customer_name"] == "property 'customer name'"
    assert orders["first"][:2] == [["order 7", "instance of", "order"], ["order 7", "customer", "Abbot Ltd"]]


@pytest.mark.parametrize(
    ("files", "expected_fact"),
    [
        ({"people.csv": PEOPLE, "follows.csv": "follower_id,followee_id\n1,2\n3,1"}, "Cy|follows|Ann"),
        ({"people.csv": PEOPLE, "films.csv": "id,title,director\n1,Heat,Bo\n2,Dune,Cy"}, "Heat|director|Bo"),
        ({"people.csv": PEOPLE, "films.csv": "id,title,created_by\n1,Heat,2\n2,Dune,"}, "Heat|created by|Bo"),
        ({"people.csv": PEOPLE, "films.csv": "id,title,person_id\n1,Heat,2.0\n2,Dune,"}, "Heat|person|Bo"),
        ({"people.csv": PEOPLE, "shifts.csv": "id,start,rooms\n1,2,1\n2,3,3"}, "shift 2|start|3"),
        ({"people.csv": PEOPLE, "shifts.csv": "id,store_id,hours\n1,2,1\n2,3,3"}, "shift 2|store id|3"),
        ({"people.csv": PEOPLE, "badges.csv": "person_id,colour\n2,red"}, "badge 2|person|Bo"),
        ({"nodes.csv": PEOPLE, "edges.csv": "source,target,type\n1,2,likes\n2,3,pays"}, "Bo|pays|Cy"),
        ({"topics.csv": "id,name,parent_id\n1,Art,0\n2,Jazz,1"}, "Jazz|parent|Art"),
        ({"countries.csv": "country,area\nPeru,12\nChad,NA"}, "Peru|area|12"),
        ({"countries.csv": "code,name,area\nNA,Namibia,NA\nPE,Peru,3"}, "Namibia|code|NA"),
        ({"people.csv": "id,name,street\n1,Ann,12, High Road\n2,Bo,Elm Way"}, "Ann|street|12, High Road"),
        ({"people.csv": "Staff list\n\nid;name;pay\n1;Ann;1,5\nTotal;;1,5"}, "Ann|pay|1,5"),
        ({"people.csv": ",name,pay\n0,Ann,4\n1,Bo,5"}, "Bo|pay|5"),
        ({"people.csv": PEOPLE + "\n3,Cy\nid,name"}, "Cy|instance of|person"),
        ({"sales_2023.csv": "id,units\n1,5", "sales_2024.csv": "id,units\n2,6"}, "sale 2|units|6"),
        ({"people.csv": "id,name,pay\n,,EUR\n1,Ann,4"}, "Ann|pay|4"),
        ({"rooms.csv": PEOPLE, "shifts.csv": "id,created_by,hours\n7,2,1"}, "shift 7|created by|2"),
        ({"rooms.csv": PEOPLE, "teachers.csv": "id,name,manager_id\n1,Di,\n2,Ed,1"}, "Ed|manager|Di"),
        ({"ratings.csv": "id,rating\n1,2\n2,1"}, "rating 1|rating|2"),
        ({"seasons.csv": "year,races\n2008,18\n2009,17"}, "season 2009|races|17"),
        (
            {"airports.csv": "id,iata,name\n1,OSL,Oslo\n2,LIM,Lima", "flights.csv": "id,origin,seats\n1,LIM,9"},
            "flight 1|origin|Lima",
        ),
        (
            {"departments.csv": "dept_no,dept_name\nd1,Sales", "staff.csv": "id,name,dept_no\n1,Ann,d1"},
            "Ann|department|Sales",
        ),
        (
            {"results.csv": "result_id,laps\n1,50\n2,60", "sprint_results.csv": "result_id,laps\n2,9"},
            "sprint result 2|laps|9",
        ),
        (
            {"teams.csv": "id,name\n5012,Owls\n7340,Jays", "games.csv": "id,host,fans\n1,7340,9\n2,5012,8"},
            "game 1|host|Jays",
        ),
        (
            {"orders.csv": "ordernumber,orderdate\n5,2020-01-01", "orderdetails.csv": "ordernumber,unitprice\n5,2"},
            "order detail 5|unit price|2",
        ),
    ],
)
def test_inferred_fact(read_facts, files, expected_fact):
    assert expected_fact in read_facts(files)


def test_a_name_that_the_target_table_lacks_stays_text(read_facts):
    countries = [f"Land {letter}" for letter in "ABCDEFGHIJK"]
    cities = "".join(f"\n{index},Town {index},{country}" for index, country in enumerate(countries))
    files = {"countries.csv": "\n".join(["name", *countries[1:]]), "cities.csv": "id,name,country" + cities}
    assert "Town 0|country|Land A" in read_facts(files)


@pytest.mark.parametrize(
    ("files", "setting", "entry", "value", "expected_fact"),
    [
        ({"sales.csv": "id,units\n1,5\n1,6"}, "table_keys", "sales", "", "sale 2|units|6"),
        ({"sales.csv": "id,units\n1,5\n,6"}, "table_keys", "sales", "units", "sale 5|id|1"),
        (
            {"birds.csv": "id,latin_name,welsh_name\n1,Pica,Pioden\n2,Tyto,Tylluan"},
            *("table_names", "birds", "welsh_name", "Pioden|latin name|Pica"),
        ),
        (
            {"people.csv": PEOPLE, "firms.csv": "id,name\n1,Acme\n2,Bolt", "cars.csv": "id,owner_id\n7,2"},
            *("foreign_keys", "cars.owner_id", "firms", "car 7|owner|Bolt"),
        ),
        (
            {"people.csv": PEOPLE, "cars.csv": "id,person_id\n7,55"},
            *("foreign_keys", "cars.person_id", "", "car 7|person id|55"),
        ),
    ],
)
def test_an_ambiguous_schema_raises_with_the_setting_that_resolves_it(
    read_facts, files, setting, entry, value, expected_fact
):
    with pytest.raises(KgebertError, match=re.escape(f"set data.{setting}.{entry} to")):
        read_facts(files)
    assert expected_fact in read_facts(files, **{setting: {entry: value}})


@pytest.mark.parametrize(
    ("files", "overrides", "message"),
    [
        ({"notes.txt": "hello"}, {}, "has no CSV, TSV or Parquet file"),
        ({"people.csv": ""}, {}, "the table is empty"),
        ({"people.csv": "id,name"}, {}, "no table has a row"),
        ({"people.csv": "1,Ann\n2,Bo"}, {}, "line 1: expected a header"),
        ({"people.csv": "id,name,name\n1,Ann,Bo"}, {}, "2 columns are named 'name'"),
        ({"people.csv": PEOPLE + "\n4,Di,Ed"}, {}, "line 5: has 3 cells"),
        ({"people.csv": PEOPLE + '\n4,"Di'}, {}, "line 5: a quoted cell is not closed"),
        ({"people.csv": PEOPLE, "person.csv": PEOPLE}, {}, "both hold the class 'person'"),
        ({"facts.csv": "head,relation,tail\na,r,b"}, {}, "as data.triples"),
        ({"people.csv": PEOPLE}, {"table_keys": {"staff": "id"}}, "the tables are people"),
        ({"people.csv": PEOPLE}, {"table_names": {"people": "nom"}}, "has no column 'nom'"),
    ],
)
def test_invalid_input_raises(read_facts, files, overrides, message):
    with pytest.raises(KgebertError, match=re.escape(message)):
        read_facts(files, **overrides)


def test_gzip_parquet_lists_and_empty_tables(tmp_path, read_facts):
    (tmp_path / "people.tsv.gz").write_bytes(gzip.compress(b'id\tname\n1\t"Red" Ann\n'))
    films = {"id": [1], "title": ["Heat"], "person_id": [1], "tags": [["crime", "long"]], "poster": [b"\xff"]}
    pl.DataFrame(films).write_parquet(tmp_path / "films.parquet")
    assert read_facts({"awards.csv": "id,film_id,name"}) == {
        '"Red" Ann|instance of|person',
        "Heat|instance of|film",
        'Heat|person|"Red" Ann',
        "Heat|tags|crime",
        "Heat|tags|long",
    }


def test_the_fingerprint_covers_table_names_but_not_other_files(write_tables):
    directory = write_tables({"people.csv": PEOPLE})
    data = DataSettings(tables=(str(directory),))
    identity = get_identities(data, "tables")
    write_tables({"README.md": "notes"})
    assert get_identities(data, "tables") == identity
    (directory / "people.csv").rename(directory / "staff.csv")
    assert get_identities(data, "tables") != identity


def test_words_of_names():
    plurals = "categories movies addresses statuses boxes matches houses status series people courses"
    singulars = "category movie address status box match house status series person course"
    assert list(map(singularize_noun, plurals.split())) == singulars.split()
    names = ["SupportRepId", "customerID", "HTMLPage", "unit-price", "reportsto", "shippers", "percentage"]
    expected = ["support rep id", "customer id", "html page", "unit price", "reports to", "shippers", "percentage"]
    assert [" ".join(split_words(name, ())) for name in names] == expected
