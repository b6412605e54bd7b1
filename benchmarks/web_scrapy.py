"""Scrapy's side of web.py: `web_scrapy.py URL DATABASE CONCURRENCY`.

It obeys robots.txt, follows links, and keeps each page's title and main text in a SQLite table.
"""

import sqlite3
import sys

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess

URL, DATABASE, CONCURRENCY = sys.argv[1:]


class Site(Spider):
    name = "site"
    start_urls = [URL]

    def __init__(self):
        self.database = sqlite3.connect(DATABASE)
        self.database.execute("CREATE TABLE documents (id TEXT PRIMARY KEY, title, text)")
        self.met = {URL}

    def parse(self, response):
        page = response.selector.root  # lxml itself, which is quicker than Scrapy's selectors
        row = response.url, page.findtext(".//title"), " ".join(page.find(".//main").itertext())
        self.database.execute("INSERT INTO documents VALUES (?, ?, ?)", row)
        for link in page.xpath("//a/@href"):
            url = response.urljoin(link)
            if url.startswith(URL) and url not in self.met:  # quicker than its duplicate filter
                self.met.add(url)
                yield Request(url)

    def closed(self, reason):
        self.database.commit()


process = CrawlerProcess(
    {
        "CONCURRENT_REQUESTS": int(CONCURRENCY),
        "CONCURRENT_REQUESTS_PER_DOMAIN": int(CONCURRENCY),
        "COOKIES_ENABLED": False,
        "DOWNLOAD_DELAY": 0,
        "LOG_LEVEL": "WARNING",
        "REMOTE_CONTROL_ENABLED": False,
        "ROBOTSTXT_OBEY": True,
        "TELNETCONSOLE_ENABLED": False,
    }
)
process.crawl(Site)
process.start()
