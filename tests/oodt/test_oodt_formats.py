"""OODT's configuration files."""

from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from staging_helper import SAMPLES, needs_samples

import headrace as hr
from headrace.config.rules import make_rule
from headrace.oodt import defaults, extractors
from headrace.oodt.beans import Beans
from headrace.oodt.mime import AutoDetect, MimeTypes, read_map
from headrace.oodt.spring import Bean, Definitions

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


@needs_samples
def test_extern_samples(monkeypatch):
    monkeypatch.setenv("PWD", "/here")
    monkeypatch.setenv("HOME", "/home")
    arguments = ["{path}", "{met}", "-Dtrue=always", "foo", "bar", "/home/test boo"]
    plain = extractors.Extern(SAMPLES / "metadata/extern-config.xml")
    assert plain.command == ["[TEST_PATH]/testExtractor", *arguments]
    example = extractors.Extern(SAMPLES / "examples/extern-config.xml")
    assert example.command[0].startswith("/here/src/")
    assert example.command[1:] == [*arguments, "/full/path/to/somefile.txt.cas"]


@needs_samples
def test_map_samples():
    example = read_map(SAMPLES / "examples/mime-extractor-map.xml").entries["some/mime-type"]
    assert example.naming == "id_from_application_context_bean_file"
    [(_, config, checks)] = (
        read_map(SAMPLES / "radix/mime-extractor-map.xml").entries["text/plain"].extractors
    )
    assert config == Path("/oodt/crawler/policy/extractor/tika.conf")
    assert checks == ["CheckThatDataFileSizeIsGreaterThanZero"]


@needs_samples
def test_the_pge_samples_at_work(yard):
    beans = Beans([], {}, make_rule)
    beans.defined.beans["PDFNamingConv"] = Bean("PathUtilsNamingConvention", {"namingConv": "x"})
    name = "MissionName_TableWithAVeryLongName_20310102030405.txt"
    yard.put(name, "content")
    yard.put("a_b_20310102030405.txt", "content")
    yard.drop("other.dat")
    rule = AutoDetect(SAMPLES / "pge/mime-extractor-map.xml", beans.rule, make_rule, "met")
    assert "too short" in yard.crawl(metadata=rule)["a_b_20310102030405.txt"]
    metadata = yard.products()[name].metadata
    assert metadata["ProductionDateTime"][0].startswith("2031-01-02T03:04:05.000")
    wanted = {"SourceName": "MissionName", "Date": "Tabl", "DataProvider": "OODT"}
    assert {key: metadata[key][0] for key in wanted} == wanted
    assert yard.products()["other.dat"].metadata["ProductType"] == ["GenericFile"]


@needs_samples
def test_the_pattern_sample(yard):
    yard.put("page-0123456789-42.txt", "content")
    yard.put("book-1.txt", "content")
    rule = extractors.TypePatterns(SAMPLES / "metadata/product-type-patterns.xml")
    assert yard.crawl(metadata=rule)["book-1.txt"].startswith("rejected")
    metadata = yard.products()["page-0123456789-42.txt"].metadata
    assert (metadata["ProductType"], metadata["Page"]) == (["BookPage"], ["42"])


@needs_samples
def test_the_rewrite_sample(yard):
    yard.drop("a.txt")
    yard.crawl(metadata=extractors.CopyAndRewrite(SAMPLES / "metadata/copyandrewrite.test.conf"))
    metadata = yard.products()["a.txt"].metadata
    assert metadata["ProductType"] == ["NewProductTypeGenericFile"]
    assert metadata["FileLocation"] == [f"/new/loc/{yard.staging}"]


@needs_samples
def test_the_precondition_sample(yard):
    beans = Beans([SAMPLES / "metadata/met_extr_preconditions.xml"], {}, make_rule)
    ids = "CheckThatDataFileExists CheckThatDataFileSizeIsGreaterThanZero CheckDataFileMimeType"
    for name, content in {"a.xml": "<a/>", "b.xml": "", "c.txt": "text"}.items():
        yard.drop(name, content)
    assert yard.crawl(preconditions=[beans.rule(id) for id in ids.split()]) == {
        "a.xml": "ingested",
        "b.xml": "waiting its size must be greater than 0",
        "c.txt": "waiting its type must be equal to application/xml",
    }


def test_every_default_id_makes_a_rule():
    options = {option: "a@example.org" for option, _ in defaults.OPTIONS.values()}
    beans = Beans([], options | {"workflowMgrUrl": "http://localhost"}, make_rule)
    assert all(callable(beans.rule(id)) for id in beans.defined.beans)


def test_groups_conditions_and_commands_as_beans(yard):
    (file := yard.root / "beans.xml").write_text(
        """<beans>
        <bean id="Choose" class="a.TernaryAction">
          <property name="conditionAction"><bean class="a.ExternAction">
            <property name="executeCommand" value="test '[Site]' = north"/></bean></property>
          <property name="successAction"><bean class="a.GroupAction"><property name="actionsToCall">
            <list><ref bean="DeleteDataFile"/><ref bean="DeleteMetadataFile"/></list>
          </property></bean></property></bean>
        <bean id="Solr" class="a.SolrIndexingAction"/><bean id="Loop" parent="Loop"/></beans>"""
    )
    beans = Beans([file], {}, make_rule)
    yard.drop("a", Site="north")
    yard.drop("b", Site="far south")
    assert yard.crawl(success=beans.rule("Choose")) == {"a": "ingested", "b": "ingested"}
    assert sorted(path.name for path in yard.staging.iterdir()) == ["b", "b.met"]
    for id, message in {"Solr": "has no equivalent", "Loop": "circle"}.items():
        with pytest.raises(hr.ConfigError, match=message):
            beans.rule(id)


def test_malformed_xml_names_its_file_and_line(tmp_path):
    (file := tmp_path / "map.xml").write_text("<mimetypemap>\n<mime>\n</mimetypemap>")
    with pytest.raises(hr.ConfigError, match=r"map\.xml, line 3"):
        read_map(file)


def element(tag, attributes, text, children):
    made = Element(tag, attributes)
    made.text = text
    made.extend(children)
    return made


VALUES = st.sampled_from(
    ["", "true", "1", "0", "(", "[A]", "[NO_SUCH_VARIABLE]", "A", "a.MoveFile", "config.xml", "Q",
     "Delimeter", "SubstringOffsetGroup", "TokenNameListGroup", "ProductionDateTimeGroup"]
)  # fmt: skip
FORMATS = {
    "externextractor": (
        extractors.Extern,
        "exec extractorBinPath args arg",
        "workingDir metFileExt envReplace",
    ),
    "input": (extractors.FilenameTokens, "group scalar vector element", "name"),
    "config": (extractors.TypePatterns, "element product-type", "name regexp template"),
    "mime-info": (MimeTypes, "mime-type glob sub-class-of", "type pattern isregex"),
    "mimetypemap": (
        read_map,
        "mime default extractor config namingConvention",
        "type class file id",
    ),
    "beans": (
        lambda path: Definitions().read(path),
        "bean import property list",
        "id class name resource",
    ),
}


@pytest.mark.parametrize("root", FORMATS)
@quick
@given(st.data())
def test_any_tree_loads_or_is_a_configuration_error(tmp_path_factory, root, data):
    read, tags, names = FORMATS[root]
    parts = (
        st.sampled_from(tags.split()),
        st.dictionaries(st.sampled_from(names.split()), VALUES),
        VALUES,
    )
    children = st.just([])
    for _ in range(3):
        children = st.lists(st.builds(element, *parts, children), max_size=2)
    file = tmp_path_factory.getbasetemp() / "config.xml"
    file.write_bytes(tostring(element(root, {}, "", data.draw(children))))
    with suppress(hr.ConfigError):
        read(file)


@quick
@given(
    st.dictionaries(st.text("ab.", min_size=1), st.text("ab =:/[]#").map(str.strip)),
    st.sampled_from(["=", " = ", ":"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_properties(tmp_path_factory, pairs, equals, newline):
    file = tmp_path_factory.getbasetemp() / "config.properties"
    lines = ["# a=comment", *(key + equals + value for key, value in pairs.items()), ""]
    file.write_bytes(newline.join(lines).encode())
    assert extractors.properties(file) == pairs
