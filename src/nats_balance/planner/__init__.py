"""What-if answers and moves. Pure: it carries nothing out."""
