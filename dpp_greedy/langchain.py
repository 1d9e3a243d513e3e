"""A LangChain document compressor over `rerank`. It needs the `langchain` extra."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.api.rerank import rerank
from submodular.core.checks.arrays import as_matrix, as_vector, require_finite
from submodular.core.checks.extras import needing_extra

with needing_extra("langchain", "DiverseCompressor"):
    from langchain_core.documents import BaseDocumentCompressor, Document
    from langchain_core.embeddings import Embeddings
    from pydantic import ConfigDict, Field, model_validator


class DiverseCompressor(BaseDocumentCompressor):
    """Keep the k retrieved documents that are relevant and do not repeat each other.

    Attributes
    ----------
    embeddings : langchain_core.embeddings.Embeddings
        Embeds the documents, and the query.
    k : int or None
        How many documents to return, best first. With `max_tokens` it may be None.
    method, diversity, max_similarity, window
        As for `rerank`.
    score_key : str, optional
        The metadata field that holds each document's relevance, such as a cross-encoder's score;
        higher is better. By default, relevance is the cosine with the query.
    max_tokens : int, optional
        The most tokens that the returned documents' texts may have together.
    count_tokens : callable, optional
        Counts a text's tokens, such as a model's `get_num_tokens`. `max_tokens` needs it, since
        a guess could overflow the prompt.
    max_per_source : int, optional
        The most documents to return from one source.
    source_key : str
        The metadata field that names each document's source.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    embeddings: Embeddings
    k: int | None = Field(default=4, ge=0, strict=True)
    method: Literal["dpp", "mmr"] = "dpp"
    diversity: float = Field(default=0.5, ge=0, le=1)
    max_similarity: Literal["auto"] | Annotated[float, Field(ge=-1, le=1)] | None = "auto"
    window: int | None = Field(default=None, ge=1, strict=True)
    score_key: str | None = None
    max_tokens: int | None = Field(default=None, ge=0, strict=True)
    count_tokens: Callable[[str], int] | None = None
    max_per_source: int | None = Field(default=None, ge=1, strict=True)
    source_key: str = "source"

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if (self.max_tokens is None) != (self.count_tokens is None):
            raise ValueError(
                "max_tokens and count_tokens must be passed together, "
                "as in count_tokens=model.get_num_tokens"
            )
        if self.k is None and self.max_tokens is None:
            raise ValueError("k may be None only with max_tokens")
        return self

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Any = None
    ) -> Sequence[Document]:
        """Return the chosen documents themselves, unchanged."""
        if not documents or self.k == 0:
            return []
        # A missing field is found before anything is embedded, which may be billed.
        scores = None if self.score_key is None else _stored(documents, self.score_key)
        sources = None if self.max_per_source is None else _stored(documents, self.source_key)
        texts = [document.page_content for document in documents]
        tokens = None if self.count_tokens is None else list(map(self.count_tokens, texts))
        vectors = as_matrix(self.embeddings.embed_documents(texts), "the documents' embeddings")
        if len(vectors) != len(texts):
            raise ValueError(f"embeddings gave {len(vectors)} vectors for {len(texts)} documents")
        picks = rerank(
            vectors,
            _cosines(vectors, self.embeddings.embed_query(query)) if scores is None else scores,
            self.k,
            method=self.method,
            diversity=self.diversity,
            max_similarity=self.max_similarity,
            window=self.window,
            groups=sources,
            max_per_group=self.max_per_source,
            costs=tokens,
            budget=self.max_tokens,
        )
        return picks.take(documents)


def _stored(documents: Sequence[Document], key: str) -> list[Any]:
    values = [document.metadata.get(key) for document in documents]
    if None in values:
        raise ValueError(f"document {values.index(None)} has no {key!r} in its metadata")
    return values


def _cosines(vectors: NDArray[Any], query: list[float]) -> NDArray[np.float64]:
    target = as_vector(query, "the query's embedding", vectors.shape[1])
    require_finite(target[None], "the query's embedding")
    require_finite(vectors, "the documents' embeddings")
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(target)
    return vectors @ target / np.maximum(lengths, 1e-300)
