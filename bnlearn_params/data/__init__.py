"""From users' tables to blocks of integer codes."""
