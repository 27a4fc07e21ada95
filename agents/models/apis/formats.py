"""Each wire format by its name in the config."""

from gavel.agents.models.apis import anthropic, chat, gemini, responses
from gavel.agents.models.apis.shapes import Api
from gavel.protocols.config.models import ApiName

APIS: dict[ApiName, Api] = {
    "chat": chat,
    "responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
