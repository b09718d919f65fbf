"""The overview of an audit: the estimate, the answers and the suggested commands."""
