"""Turn a column of text into features."""

import sys
from typing import Any

from dpp_greedy.cli.messages import say
from dpp_greedy.files.tables.columns import as_labels
from dpp_greedy.files.tables.table import Table
from submodular.core.checks.extras import needing_extra


def embed(table: Table, name: str, model: str, progress: bool | None) -> Any:
    """Embed a column of text. Equal texts are embedded once, so that their rows are equal."""
    texts = as_labels(table, name)
    with needing_extra("text", "--text-column"):
        from sentence_transformers import SentenceTransformer

    positions = {text: position for position, text in enumerate(dict.fromkeys(texts))}
    say(f"embedding {len(positions):,} texts with {model}")
    show = sys.stderr.isatty() if progress is None else progress
    vectors = SentenceTransformer(model).encode(list(positions), show_progress_bar=show)
    return vectors[[positions[text] for text in texts]]
