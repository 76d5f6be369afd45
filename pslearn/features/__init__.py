"""Words, dicts, templates, embeddings and matrices, turned into rows."""
