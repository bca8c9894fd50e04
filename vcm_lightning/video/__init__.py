"""Reading clips, and what a sender does to their frames. PyAV is imported only on use."""
