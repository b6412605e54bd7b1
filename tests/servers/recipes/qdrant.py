"""A stand-in for Qdrant, whose server cannot be installed: its client's local mode, over HTTP.

Each request is parsed by the client's models, which are made from the server's own specification.
"""

import threading
from contextlib import contextmanager, suppress
from urllib.parse import unquote

from http_helper import Front
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from qdrant_client import QdrantClient, models


@contextmanager
def serve():
    with Front(LocalMode().answer) as server:
        yield server


class LocalMode:
    def __init__(self):
        self._client, self._lock = QdrantClient(":memory:"), threading.Lock()
        self._indexes = {}
        """Local mode keeps no payload indexes."""

    def answer(self, request):
        _, _, name, *rest = map(unquote, request.path.split("/"))
        route = " ".join([request.method, *rest])
        with self._lock:
            if route != "PUT" and not self._client.collection_exists(name):
                return 404, {"status": {"error": f"Not found: Collection `{name}` doesn't exist!"}}
            try:
                result = self._act(route, name, request.body)
            except (ValueError, KeyError) as error:
                return 400, {"status": {"error": str(error)}}
        result = to_jsonable_python(result)
        if "wait=true" not in request.target:
            with suppress(TypeError, KeyError):
                result["status"] = result["status"].replace("completed", "acknowledged")
        return 200, {"result": result, "status": "ok"}

    def _act(self, route, name, body):
        client = self._client

        def parsed(model):
            return TypeAdapter(model).validate_json(body)

        match route.split():
            case ["GET"]:
                collection = to_jsonable_python(client.get_collection(name))
                return collection | {"payload_schema": self._indexes[name]}
            case ["PUT"]:
                self._indexes[name] = {}
                return client.create_collection(name, parsed(models.CreateCollection).vectors)
            case ["PATCH"]:
                return client.update_collection(
                    name, metadata=parsed(models.UpdateCollection).metadata
                )
            case ["DELETE"]:
                return client.delete_collection(name)
            case ["PUT", "index"]:
                index = parsed(models.CreateFieldIndex)
                self._indexes[name][index.field_name] = {"data_type": index.field_schema}
                return {"status": "completed"}
            case ["PUT", "vectors", vector]:
                return client.create_vector_name(name, vector, parsed(models.VectorNameConfig))
            case ["PUT", "points"]:
                return client.upsert(name, parsed(models.PointsList).points)
            case ["POST", "points"]:
                asked = parsed(models.PointRequest)
                return client.retrieve(name, asked.ids, asked.with_payload)
            case ["POST", "points", "delete"]:
                return client.delete(name, parsed(models.PointIdsList))
            case ["POST", "points", "batch"]:
                return client.batch_update_points(name, parsed(models.UpdateOperations).operations)
            case ["POST", "points", "query"]:
                asked = parsed(models.QueryRequest)
                return client.query_points(
                    name, asked.query, asked.using, query_filter=asked.filter
                )
            case ["POST", "points", "scroll"]:
                asked = parsed(models.ScrollRequest)
                points, offset = client.scroll(
                    name, asked.filter, asked.limit, None, asked.offset, True, asked.with_vector
                )
                return {"points": points, "next_page_offset": offset}
        raise ValueError(f"the stand-in has no route {route}")
