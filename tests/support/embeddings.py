"""Stand-ins for an embedding model and for an award's allowance."""

import re
import zlib

import numpy as np

from gavel.agents.memory.embedding import NoEmbeddingsError
from gavel.agents.memory.ranking import unit


class WordEmbedder:
    """Texts are close if they share words, or words that `synonyms` joins."""

    name = "words"

    def __init__(self, **synonyms):
        self.synonyms = synonyms
        self.texts = []
        self.is_down = False

    async def embed(self, texts, meter, progress):
        if self.is_down:
            raise NoEmbeddingsError("the model is down")
        self.texts += texts
        rows = np.zeros((len(texts), 512))
        for row, text in zip(rows, texts, strict=True):
            for word in re.findall(r"\w+", text.lower()):
                row[zlib.crc32(self.synonyms.get(word, word).encode()) % 512] += 1
        return unit(rows)


class Tab:
    """A meter that allows everything, and notes each call's worst case and cost."""

    def __init__(self):
        self.charges = []

    async def pay(self, what, worst, call):
        result, cost = await call()
        self.charges.append((worst, cost))
        return result
