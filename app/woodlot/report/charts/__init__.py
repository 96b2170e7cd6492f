"""Numbers in, inline SVG out. The text stays text, so the reader's fonts cover every script and no lock is needed."""
