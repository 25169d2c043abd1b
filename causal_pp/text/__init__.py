"""What people write and read: files, diagram formats, pictures and the display of results."""
