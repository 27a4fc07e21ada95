"""A stand-in for a Weaviate server: the HTTP and gRPC calls that Gavel makes, on loopback."""

import re
import uuid
from contextlib import asynccontextmanager

import grpc
import numpy as np
from aiohttp import web
from weaviate.proto.v1 import (
    base_pb2,
    batch_delete_pb2,
    batch_pb2,
    search_get_pb2,
    weaviate_pb2_grpc,
)


class StandIn(weaviate_pb2_grpc.WeaviateServicer):
    def __init__(self):
        self.collections = {}
        self.keys = set()
        self.refused_word = None
        self.settings = {}

    async def meta(self, request):
        self.keys.add(request.headers.get("Authorization"))
        return web.json_response({"version": "1.32.0"})

    async def schema(self, request):
        name = request.match_info["name"]
        return web.json_response({"class": name}, status=200 if name in self.collections else 404)

    async def create(self, request):
        schema = await request.json()
        if schema["class"] in self.collections:
            return web.json_response({"error": [{"message": "class exists"}]}, status=422)
        self.collections[schema["class"]] = {}
        return web.json_response(schema)

    async def BatchObjects(self, request, context):
        reply = batch_pb2.BatchObjectsReply()
        for index, item in enumerate(request.objects):
            properties = dict(item.properties.non_ref_properties.items())
            if self.refused_word and self.refused_word in properties["text"]:
                reply.errors.add(index=index, error="store is read-only")
                continue
            vector = np.frombuffer(item.vectors[0].vector_bytes, "<f4") if item.vectors else None
            self.collections[item.collection][item.uuid] = (properties, vector)
        return reply

    async def BatchDelete(self, request, context):
        doomed = await self._matching(request, context)
        for key in doomed:
            del self.collections[request.collection][key]
        return batch_delete_pb2.BatchDeleteReply(matches=len(doomed), successful=len(doomed))

    async def Search(self, request, context):
        objects = await self._matching(request, context)
        distances = {key: _distance(request, *item) for key, item in objects.items()}
        hits = sorted((key for key in objects if distances[key] is not None), key=distances.get)
        reply = search_get_pb2.SearchReply()
        for key in hits[: request.limit or 10]:
            result = reply.results.add()
            result.metadata.id_as_bytes = uuid.UUID(key).bytes
            if request.metadata.distance:
                result.metadata.distance, result.metadata.distance_present = distances[key], True
            for name in request.properties.non_ref_properties:
                value = objects[key][0][name]
                kind = "bool_value" if isinstance(value, bool) else "text_value"
                setattr(result.properties.non_ref_props.fields[name], kind, value)
        return reply

    async def _matching(self, request, context):
        if request.collection not in self.collections:
            await context.abort(grpc.StatusCode.UNKNOWN, "could not find class in schema")
        objects, where = self.collections[request.collection], request.filters
        if not request.HasField("filters"):
            return dict(objects)
        wanted = {
            base_pb2.Filters.OPERATOR_EQUAL: [where.value_text],
            base_pb2.Filters.OPERATOR_CONTAINS_ANY: where.value_text_array.values,
        }[where.operator]
        return {
            key: item
            for key, item in objects.items()
            if {**item[0], "_id": key}[where.target.property] in wanted
        }


def _distance(request, properties, vector):
    """The lower the better, and None for no match."""
    if request.HasField("near_vector"):
        near = request.near_vector
        query = np.frombuffer(
            near.vectors[0].vector_bytes if near.vectors else near.vector_bytes, "<f4"
        )
        return None if vector is None else 1 - float(vector @ query)
    if request.HasField("bm25_search"):
        text = " ".join(properties[name] for name in request.bm25_search.properties)
        shared = set(request.bm25_search.query.split()) & set(re.findall(r"\w+", text.lower()))
        return -len(shared) or None
    return 0


@asynccontextmanager
async def weaviate_stand_in():
    """Its `settings` are the `[memory]` settings that lead to it."""
    stand_in = StandIn()
    app = web.Application()
    app.router.add_get("/v1/meta", stand_in.meta)
    app.router.add_get("/v1/schema/{name}", stand_in.schema)
    app.router.add_post("/v1/schema", stand_in.create)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    stand_in.grpc = server = grpc.aio.server()
    weaviate_pb2_grpc.add_WeaviateServicer_to_server(stand_in, server)
    stand_in.settings = {
        "index": "weaviate",
        "weaviate_url": f"http://127.0.0.1:{runner.addresses[0][1]}",
        "weaviate_grpc": f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
    }
    await server.start()
    try:
        yield stand_in
    finally:
        await server.stop(None)
        await runner.cleanup()
