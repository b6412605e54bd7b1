"""`headrace oodt crawl`, its daemon and `ctl`."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from xmlrpc.client import ServerProxy
from xmlrpc.server import SimpleXMLRPCServer

import pytest
from project_helper import COMMAND, wait_for
from staging_helper import SAMPLES, needs_samples, running, tree

STD = "oodt crawl --crawlerId StdProductCrawler --productPath staging --archive archive"
LATER = "oodt crawl -pp staging --archive archive --operation"
BLAH = """<cas:metadata xmlns:cas="http://oodt.jpl.nasa.gov/1.0/cas">
<keyval><key>Filename</key><val>blah.txt</val></keyval>
<keyval><key>FileLocation</key><val>/data/test</val></keyval>
<keyval><key>ProductType</key><val>GenericFile</val></keyval>
</cas:metadata>"""


@contextmanager
def started(words):
    """The process, and the URL that it says it serves."""
    with subprocess.Popen([*COMMAND, *words.split()], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\d+/", process.stderr.readline())[0]
        finally:
            process.kill()


def test_the_user_guides_walk_through(desk, yard):
    with started("oodt filemgr --port 0") as (_, url):
        words = f"""oodt crawl --crawlerId StdProductCrawler --productPath {yard.staging}
            --filemgrUrl {url} --failureDir {yard.failed}
            --actionIds DeleteDataFile MoveDataFileToFailureDir Unique --metFileExtension met
            --clientTransferer org.apache.oodt.cas.filemgr.datatransfer.LocalDataTransferFactory
            """.split()
        yard.put("blah.txt", "glacier")
        yard.put("blah.txt.met", BLAH)
        id = re.search(r"ingested blah.txt: product id (\S+)", desk.run(*words).out)[1]
        assert ServerProxy(url).filemgr.getProductByName("blah.txt")["id"] == id
        assert tree(yard.staging).keys() == {"blah.txt.met"}
        assert tree(desk.path.parent / "data/headrace/archive") == {"blah.txt/blah.txt": b"glacier"}
        yard.put("blah.txt", "again")
        assert "already been ingested" in desk.run(*words, status=1).err
    assert tree(yard.failed) == {"blah.txt": b"again"}
    assert desk.found("glacier") == ["blah.txt"]


def test_the_local_archive_is_a_job_like_any_other(desk, yard):
    yard.drop("a.txt", "glacier")
    assert desk.run(*STD.split(), "--json").line["added"] == 1
    assert desk.found("glacier", "--where", "ProductType=GenericFile") == ["a.txt"]
    assert desk.sync()["unchanged"] == 1
    assert desk.run("status", "--json").line["orphans"] == []
    (yard.archive / "a.txt" / "a.txt").write_text("damaged")
    assert "1 different" in desk.run("verify", status=1).out


def test_the_default_actions(desk, yard, monkeypatch):
    events, server = [], SimpleXMLRPCServer(("127.0.0.1", 0), logRequests=False)
    server.register_function(lambda *event: not events.append(event), "workflowmgr.handleEvent")
    monkeypatch.setenv("BACKUP_DIR", "backup")
    for name in ("a", "b"):
        yard.drop(f"{name}.txt", Site="north" * (name == "a"))
        yard.put(f"{name}.txt.info", "pulled")
    yard.put("a.anc", "thumbnail")
    with running(server) as url:
        words = f"""{LATER} --launchStdCrawler -fd failed -wm {url} -ppmfx info -rqm Site
            -pids CheckThatPushPullMetFileExists AprioriUniquessCheckWithFilemgr
            -ais Unique CheckMetFileExists IngestAncillaryFile DeleteDataFile DeletePushpullMetFile
            MoveMetadataFileToBackupDir TriggerPostIngestWorkflow MoveDataFileToFailureDir
            MoveMetadataFileToFailureDir MovePushpullMetFileToFailureDir"""
        desk.run(*words.split(), status=1)
    assert tree(desk.path).keys() == {
        "archive/a.txt/a.txt", "archive/a.anc/a.anc", "staging/a.anc", "backup/a.txt.met",
        "failed/b.txt", "failed/b.txt.met", "failed/b.txt.info",
    }  # fmt: skip
    [(event, metadata)] = events
    assert (event, metadata["Site"]) == ("GenericFileIngest", ["north"])
    assert metadata["AncillaryProductId"] == [yard.products()["a.anc"].id]


def test_skip_ingest_no_recur_and_dirs(desk, yard):
    yard.drop("a.txt")
    yard.drop("set/b.txt")
    yard.describe("set")
    report = desk.run(*STD.split(), "--skipIngest", "--noRecur", "--json").line
    assert (report["notes"], yard.products()) == (["passed, not ingested: a.txt"], {})
    desk.run(*STD.split(), "--crawlForDirs")
    assert tree(yard.archive).keys() == {"set/b.txt", "set/b.txt.met"}


@needs_samples
def test_oodts_ingest_samples(desk, yard):
    shutil.copytree(SAMPLES / "ingest", yard.staging, dirs_exist_ok=True)
    desk.run(*STD.split(), "--actionIds", "Unique", "DeleteDataFile", "DeleteMetadataFile")
    assert tree(yard.archive).keys() == {
        "test.txt/test.txt", "test-delete.txt/test.txt", "test-file-3.txt/test-file-3.txt",
    }  # fmt: skip
    assert desk.found("metadata", "--where", "TestElement=fum") == ["test-file-3.txt"]


def test_the_met_crawler_with_an_external_extractor(desk, yard):
    desk.write("extract.py", f"import sys\nopen(sys.argv[2], 'w').write({BLAH!r})")
    desk.write(
        "extern.xml",
        f"""<externextractor><exec><extractorBinPath>{sys.executable}</extractorBinPath><args>
        <arg envReplace="true">[HOME]/../desk/extract.py</arg><arg isDataFile="true"/>
        <arg isMetFile="true"/></args></exec></externextractor>""",
    )
    (desk.path.parent / "home").mkdir()
    yard.put("blah.txt", "glacier")
    yard.put("empty.txt", "")
    words = f"""{LATER} --launchMetCrawler -mxc extern.xml -ais DeleteDataFile DeleteMetadataFile
        --metExtractor org.apache.oodt.cas.metadata.extractors.ExternMetExtractor"""
    assert "waiting (it is empty): empty.txt" in desk.run(*words.split()).err
    assert (tree(yard.staging).keys(), yard.products().keys()) == ({"empty.txt"}, {"blah.txt"})


def test_the_auto_crawler_with_beans(desk, yard):
    desk.write("own_extractors.py", "def kind(product):\n    return {'ProductType': 'Parent'}")
    desk.write(
        "policy/types.xml",
        """<mime-info><mime-type type="x/child"><sub-class-of type="x/parent"/>
        <glob pattern="*.kid"/></mime-type></mime-info>""",
    )
    desk.write(
        "policy/map.xml",
        """<mimetypemap mimeRepo="types.xml" magic="true">
        <mime type="x/child"><namingConvention id="Naming"/>
          <extractor class="a.MetReaderExtractor"><preCondComparators>
          <preCondComparator id="CheckThatDataFileSizeIsGreaterThanZero"/>
          </preCondComparators></extractor></mime>
        <mime type="x/parent"><extractor class="own_extractors:kind"/></mime>
        <mime type="application/pdf"><extractor class="own_extractors:kind"/></mime>
        </mimetypemap>""",
    )
    desk.write(
        "policy/beans.xml",
        """<beans xmlns="http://www.springframework.org/schema/beans">
        <bean id="Naming" class="a.PathUtilsNamingConvention">
          <property name="namingConv" value="[Site]-[Filename]"/></bean>
        <bean id="Tidy" class="a.MimeTypeCrawlerAction">
          <property name="actionToCall" ref="DeleteDataFile"/>
          <property name="mimeTypes"><list><value>x/parent</value></list></property></bean>
        </beans>""",
    )
    yard.drop("a.kid", Site="north")
    yard.put("nameless", "%PDF-1.4 cut short")
    yard.put("other.csv", "1,2")
    words = f"{LATER} -autoPC -mxr policy/map.xml --beanRepo policy/beans.xml -ais Tidy"
    assert "no extractor is mapped to text/csv" in desk.run(*words.split()).err
    assert yard.products().keys() == {"north-a.kid", "nameless"}
    metadata = yard.products()["north-a.kid"].metadata
    assert metadata["ProductType"] == ["Parent"]
    assert metadata["MimeTypesHierarchy"] == ["x/child", "x/parent"]
    assert tree(yard.staging).keys() == {"a.kid.met", "nameless", "other.csv"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("oodt crawl --productPath staging", "choose a crawler"),
        ("oodt crawl -stdPC", "needs --productPath"),
        ("oodt crawl -stdPC -pp nowhere", "there is no folder nowhere"),
        (f"{STD} --actionIds DeleteDataFil", "did you mean 'DeleteDataFile'"),
        (f"{STD} --actionIds MoveDataFileToFailureDir", "give --failureDir"),
        (f"{STD} --daemonPort 0", "go together"),
        (f"{STD} -ct a.InPlaceDataTransferFactory", "use LocalDataTransferFactory"),
        (f"{STD} --filemgrUrl localhost", "expected a URL"),
        (f"{LATER} -metPC -mx com.example.Extractor", "module:function"),
        (f"{LATER} -autoPC -mxr nowhere.xml", "cannot read nowhere.xml"),
        ("oodt ctl --url http://localhost", "--stop"),
    ],
)
def test_wrong_options(desk, yard, words, message):
    assert message in desk.run(*words.split(), status=2).err


def test_help_and_listing_the_ids(desk):
    assert "--productPath" in desk.run("oodt", "crawl", "--help").out
    assert "DeleteDataFile: DeleteFile postIngestSuccess" in desk.run("oodt", "crawl", "-psca").out
    assert "CheckThatDataFileIsComplete" in desk.run("oodt", "crawl", "-psp").out


def test_pythons_own_client_drives_the_daemon(desk, yard):
    with started(f"{STD} -ais DeleteDataFile --daemonPort 0 --daemonWait 0") as (process, url):
        daemon = ServerProxy(url).crawldaemon
        wait_for(daemon.getNumCrawls)
        yard.describe("a.txt")
        path = yard.put(".a.txt", "glacier").rename(yard.staging / "a.txt")
        wait_for(lambda: not path.exists())
        assert (daemon.isRunning(), daemon.getWaitInterval()) == (True, 0)
        assert type(daemon.getAverageCrawlTime()) is float
        assert daemon.getMilisCrawling() > 0
        assert desk.run("oodt", "ctl", "--url", url, "--operation", "--isRunning").out == "true\n"
        assert daemon.stop() is False
        assert process.wait(30) == 0
    assert desk.found("glacier") == ["a.txt"]
