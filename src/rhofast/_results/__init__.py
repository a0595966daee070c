"""Results, with their summaries and plots."""
