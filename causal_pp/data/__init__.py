"""Data intake: from frames and files to coded count tables, and back to the user's labels."""
