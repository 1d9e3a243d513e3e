"""A LangChain document compressor over `rerank`. It needs the `langchain` extra."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dpp_greedy.api.rerank import rerank
from submodular.core.checks.arrays import as_matrix, as_vector, require_finite
from submodular.core.checks.extras import needing_extra

with needing_extra("langchain", "DiverseCompressor"):
    from langchain_core.documents import BaseDocumentCompressor, Document
    from langchain_core.embeddings import Embeddings
    from pydantic import ConfigDict, Field


class DiverseCompressor(BaseDocumentCompressor):
    """Keep the k retrieved documents that are relevant and do not repeat each other.

    Attributes
    ----------
    embeddings : langchain_core.embeddings.Embeddings
        Embeds the documents, and the query.
    k : int
        How many documents to return, best first.
    diversity, window
        As for `rerank`.
    score_key : str, optional
        The metadata field that holds each document's relevance, such as a cross-encoder's score;
        higher is better. By default, relevance is the cosine with the query.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    embeddings: Embeddings
    k: int = Field(default=4, ge=0, strict=True)
    diversity: float = Field(default=0.5, ge=0, le=1)
    window: int | None = Field(default=None, ge=1, strict=True)
    score_key: str | None = None

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Any = None
    ) -> Sequence[Document]:
        """Return the chosen documents themselves, unchanged."""
        if not (documents and self.k):
            return []
        # A missing score is found before anything is embedded, which may be billed.
        scores = None if self.score_key is None else _stored_scores(documents, self.score_key)
        texts = [document.page_content for document in documents]
        vectors = as_matrix(self.embeddings.embed_documents(texts), "the documents' embeddings")
        if len(vectors) != len(texts):
            raise ValueError(f"embeddings gave {len(vectors)} vectors for {len(texts)} documents")
        if scores is None:
            scores = _cosines(vectors, self.embeddings.embed_query(query))
        picks = rerank(vectors, scores, self.k, diversity=self.diversity, window=self.window)
        return picks.take(documents)


def _stored_scores(documents: Sequence[Document], key: str) -> Any:
    scores = [document.metadata.get(key) for document in documents]
    if None in scores:
        raise ValueError(f"document {scores.index(None)} has no {key!r} in its metadata")
    return scores


def _cosines(vectors: Any, query: list[float]) -> Any:
    """The query's own length is left in, since `rerank` standardises the scores."""
    target = as_vector(query, "the query's embedding", vectors.shape[1])
    require_finite(target[None], "the query's embedding")
    require_finite(vectors, "the documents' embeddings")
    return vectors @ target / np.maximum(np.linalg.norm(vectors, axis=1), 1e-300)
