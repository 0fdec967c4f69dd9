"""Terminal tables and exported files."""
