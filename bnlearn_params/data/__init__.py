"""From users' tables and files to blocks of rows: codes, numbers and weights."""
