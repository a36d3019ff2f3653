"""The bounded summary of a stream: its cells, its outliers and its drift."""
