"""A LangChain document compressor over `rerank`. It needs the `langchain` extra."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dpp_greedy.extras import needing_extra
from dpp_greedy.reranking import rerank
from submodular.arrays import as_matrix, as_vector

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
        if not documents:
            return []
        texts = [document.page_content for document in documents]
        vectors = as_matrix(self.embeddings.embed_documents(texts), "the documents' embeddings")
        if self.score_key is None:
            target = self.embeddings.embed_query(query)
            scores = vectors @ as_vector(target, "the query's embedding", vectors.shape[1])
            scores /= np.maximum(np.linalg.norm(vectors, axis=1), 1e-300)
        else:
            scores = [document.metadata.get(self.score_key) for document in documents]
            if None in scores:
                raise ValueError(
                    f"document {scores.index(None)} has no {self.score_key!r} in its metadata"
                )
        picks = rerank(vectors, scores, self.k, diversity=self.diversity, window=self.window)
        return picks.take(documents)
