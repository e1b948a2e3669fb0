"""Pages and reports, as HTML with its plots inline."""
