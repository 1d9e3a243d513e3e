import asyncio

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore

import dpp_greedy as dg

VECTORS = {"cat": [9, 0, 1], "kitten": [1, 0, 0.1], "lion": [1, 1, 0], "tax": [-1, 0, 3]}


class Lookup(Embeddings):
    def embed_documents(self, texts):
        return [np.array(VECTORS[text], float).tolist() for text in texts]

    def embed_query(self, text):
        return [1.0, 0.0, 0.0]


@pytest.mark.parametrize(("diversity", "second"), [(0, "cat"), (0.5, "lion")])
def test_retrieved_documents_lose_their_near_copies(diversity, second):
    found = InMemoryVectorStore.from_texts(list(VECTORS), Lookup()).similarity_search("pets")
    compressor = dg.DiverseCompressor(embeddings=Lookup(), k=2, diversity=diversity)
    kept = compressor.compress_documents(found[::-1], "pets")
    assert [document.page_content for document in kept] == ["kitten", second]
    assert asyncio.run(compressor.acompress_documents(found, "pets")) == kept
    assert compressor.compress_documents([], "pets") == []


def test_scores_can_come_from_metadata():
    documents = [Document(text, metadata={"score": i}) for i, text in enumerate(VECTORS)]
    compressor = dg.DiverseCompressor(embeddings=Lookup(), k=1, score_key="score")
    assert compressor.compress_documents(documents, "pets") == documents[-1:]
    with pytest.raises(ValueError, match="document 4 has no 'score'"):
        compressor.compress_documents([*documents, Document("cat")], "pets")


@pytest.mark.parametrize("option", [{"k": -1}, {"k": True}, {"diversity": 2}, {"top_n": 3}])
def test_bad_options_are_refused_at_once(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        dg.DiverseCompressor(embeddings=Lookup(), **option)
