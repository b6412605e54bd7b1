"""dlt's merge load of the table `tickets`, with its default backend: SOURCE DESTINATION FOLDER."""

import os
import sys

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["DLT_DATA_DIR"] = sys.argv[3]

import dlt
from dlt.sources.sql_database import sql_table

source, destination, folder = sys.argv[1:]
tickets = sql_table(source, table="tickets", incremental=dlt.sources.incremental("updated"))
pipeline = dlt.pipeline(
    "tickets", folder, destination=dlt.destinations.postgres(destination), dataset_name="copy"
)
pipeline.run(tickets, write_disposition="merge", primary_key="id")
