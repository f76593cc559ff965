"""Reading tables from files, and writing the command's output files."""
