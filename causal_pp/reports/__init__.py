"""The one-call report, and how results show themselves as text, HTML and pictures."""
