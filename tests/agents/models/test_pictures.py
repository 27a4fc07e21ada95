"""Pictures on the wire, in the reservation, and at an endpoint that takes none."""

import json

import pytest

from gavel.agents.models.window import fit, size
from gavel.protocols.chat import Message, ModelFaultError, Picture, Request
from gavel.protocols.codec import Codec
from support.endpoint import error

DATA = "QUJD" * 50_000
URL = f"data:image/png;base64,{DATA}"
PICTURE = Picture(label="a.png", media_type="image/png", base64=DATA)
SHOWN = Message(role="user", content="Look.", pictures=(PICTURE,))
REQUEST = Request(step="1", messages=(Message(role="system", content="Help."), SHOWN))
SOURCE = {"type": "base64", "media_type": "image/png", "data": DATA}


@pytest.mark.parametrize(
    ("settings", "part"),
    [
        ({"api": "chat"}, {"type": "image_url", "image_url": {"url": URL}}),
        ({"model": "anthropic/claude"}, {"type": "image_url", "image_url": {"url": URL}}),
        ({"tool_mode": "json"}, {"type": "image_url", "image_url": {"url": URL}}),
        ({"api": "responses"}, {"type": "input_image", "image_url": URL, "detail": "auto"}),
        ({"api": "anthropic"}, {"type": "image", "source": SOURCE}),
        ({"api": "gemini"}, {"inlineData": {"mimeType": "image/png", "data": DATA}}),
    ],
)
async def test_each_api_gets_the_picture_and_its_tokens_are_reserved(serve, settings, part):
    model = serve(**settings)
    prepared = await model.prepare(REQUEST)
    body = json.loads(prepared.body.data)
    last = (body.get("messages") or body.get("input") or body["contents"])[-1]
    picture, words = last.get("content") or last["parts"]
    assert (picture, words["text"]) == (part, "Look.")
    bare = SHOWN.model_copy(update={"pictures": ()})
    without = await model.prepare(Request(step="1", messages=(REQUEST.messages[0], bare)))
    assert 6000 <= prepared.worst.tokens - without.worst.tokens < 6200


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (400, "this model does not support image input"),
        (400, "Invalid content type. image_url is only supported by certain models."),
        (400, "messages[1].content must be a string"),
        (404, "No endpoints found that support image input"),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
    ],
)
async def test_a_model_that_refuses_pictures_is_told_that_it_has_none(
    serve, endpoint, status, said
):
    model = serve(error(status, said), "ok")
    with pytest.raises(ModelFaultError) as fault:
        await model.send(await model.prepare(REQUEST))
    assert (fault.value.kind, model.sees) == ("adapted", False)
    await model.send(await model.prepare(REQUEST))
    assert endpoint.requests[1].pictures == []
    assert "cannot be shown pictures" in endpoint.requests[1].text


async def test_pictures_can_be_switched_off(serve):
    assert DATA.encode() not in (await serve(pictures=False).prepare(REQUEST)).body.data


def test_a_picture_is_not_journalled_and_gives_way_in_a_small_window():
    assert len(Codec(Message).encode(SHOWN)) < 200
    (fitted,) = fit([SHOWN], (), 1000).messages
    assert size([fitted]) <= 1000
    assert fitted.content == "Look.\n[The pictures were left out for room.]"
