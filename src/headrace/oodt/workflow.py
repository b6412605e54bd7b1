"""Telling OODT's Workflow Manager of a product."""

from headrace.model import Unavailable
from headrace.oodt.rpc import Client
from headrace.oodt.wire import sendable
from headrace.sources.staging import Product, Rule
from headrace.sources.staging.rule import filled


class WorkflowEvent(Rule):
    """Sends an event with the product's metadata."""

    def __init__(self, url: str, event: str = "{ProductType}Ingest", timeout: float = 30) -> None:
        self._client, self._event = Client(url, "workflowmgr", timeout), event

    def __call__(self, product: Product) -> None:
        event = filled(self._event, product)
        known = {"CAS.ProductId": [product.id]} if product.stage == "archived" else {}
        if not self._client("handleEvent", event, sendable(product.metadata | known)):
            raise Unavailable(f"the Workflow Manager has no workflow for the event {event}")
