"""History: its rows, its two stores, and what a run reads of earlier ones."""
