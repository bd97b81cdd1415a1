"""The evidence for one policy: violations, margins, the worst case and maps of its response."""
