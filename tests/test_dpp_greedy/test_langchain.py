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


def test_a_token_budget_and_a_cap_for_each_source():
    documents = [Document(text, metadata={"source": text == "tax"}) for text in VECTORS]

    def kept(**options):
        compressor = dg.DiverseCompressor(embeddings=Lookup(), diversity=0, **options)
        return [each.page_content for each in compressor.compress_documents(documents, "pets")]

    assert kept(max_per_source=1) == ["kitten", "tax"]
    assert sorted(kept(k=None, max_tokens=7, count_tokens=len)) == ["cat", "lion"]
    with pytest.raises(ValueError, match="document 0 has no 'url'"):
        kept(max_per_source=1, source_key="url")


def test_mmr_keeps_what_the_vector_store_would():
    store = InMemoryVectorStore.from_texts(list(VECTORS), Lookup())
    compressor = dg.DiverseCompressor(embeddings=Lookup(), k=3, method="mmr", diversity=0.7)
    kept = compressor.compress_documents(store.similarity_search("pets"), "pets")
    assert kept == store.max_marginal_relevance_search("pets", 3, lambda_mult=0.3)


@pytest.mark.parametrize(
    "option",
    [{"k": -1}, {"k": True}, {"k": None}, {"diversity": 2}, {"top_n": 3}, {"max_tokens": 9}],
)
def test_bad_options_are_refused_at_once(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        dg.DiverseCompressor(embeddings=Lookup(), **option)
